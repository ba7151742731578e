// What libFuzzer is aimed at. Each target calls the product in process.
#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace google::protobuf {
class Message;
}

namespace shardplan::fuzz {

struct Target {
  std::string_view name;
  std::vector<std::string> (*seeds)() = nullptr;
  // May throw BadInput, NoSolution and, from `briefly`, Cancelled. Anything else is a finding.
  void (*check)(const std::string& input) = nullptr;
  // The type of those inputs that are binary messages, if any are.
  const google::protobuf::Message* prototype = nullptr;
};

Target plan_request_target();
Target model_file_target();
Target cluster_target();
Target buffer_file_target();
Target saved_plan_target();
Target problem_file_target();
Target edge_file_target();
Target table_file_target();
Target notation_target();

// Throws std::logic_error unless it holds.
void expect(bool holds, std::string_view claim);

// For reading back what the product wrote, where a refusal is a finding too.
void must_accept(const std::function<void()>& read);

// For one of several readings of an input, so that its refusal does not hide the others.
void may_refuse(const std::function<void()>& read);

// Asks `work` to stop after half a second. Work that goes on regardless meets libFuzzer's timeout.
void briefly(const std::function<void(const std::stop_token&)>& work);

}  // namespace shardplan::fuzz
