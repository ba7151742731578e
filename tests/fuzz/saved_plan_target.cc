// A plan for Verify and Export, saved as JSON or sent as a message.
#include <array>
#include <utility>

#include "server/exporting.h"
#include "server/planning.h"
#include "server/verifying.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/target.h"

namespace shardplan::fuzz {
namespace {

// Most are messages, which reach the validator several times sooner.
std::vector<std::string> plan_seeds() {
  std::vector<std::string> seeds;
  for (v1::PlanRequest request : small_requests()) {
    request.set_sample_seed(seeds.size());
    request.clear_problem_format();
    // A free sample is seldom one that an exporter takes to its end.
    if (request.model().has_file() && seeds.size() % 2 == 0) {
      const bool is_megatron = request.job().runtime() == v1::RUNTIME_MEGATRON;
      request.mutable_pins()->set_target(is_megatron ? v1::TARGET_MEGATRON : v1::TARGET_TORCHTITAN);
    }
    may_refuse([&] {
      const v1::Plan plan = answer_plan(request);
      seeds.push_back(seeds.size() % 8 == 0 ? json_of(plan) : plan.SerializeAsString());
    });
  }
  return seeds;
}

void check_exports(const v1::VerifyRequest& source, const std::stop_token& stop) {
  constexpr std::array<std::pair<v1::Target, const char*>, 6> kFormats = {
      {{v1::TARGET_TORCH, ""},
       {v1::TARGET_MEGATRON, ""},
       {v1::TARGET_TORCHTITAN, ""},
       {v1::TARGET_MINDSPORE, "sharding.py"},
       {v1::TARGET_MINDSPORE, "strategy.json"},
       {v1::TARGET_MINDSPORE, "strategy.ckpt"}}};
  v1::ExportRequest request;
  if (source.has_plan()) *request.mutable_plan() = source.plan();
  if (source.has_file()) *request.mutable_file() = source.file();
  for (const auto& [target, file_name] : kFormats) {
    request.set_target(target);
    request.set_file_name(file_name);
    may_refuse([&] {
      v1::ExportResponse received;
      expect(received.ParseFromString(answer_export(request, stop).SerializeAsString()),
             "a client can parse the export");
    });
  }
}

void check_saved_plan(const std::string& input) {
  v1::VerifyRequest request;
  if (!request.mutable_plan()->ParseFromString(input)) request.mutable_file()->set_content(input);
  briefly([&](const std::stop_token& stop) {
    v1::VerifyResponse received;
    expect(received.ParseFromString(answer_verify(request, stop).SerializeAsString()),
           "a client can parse the answer");
    check_exports(request, stop);
  });
}

}  // namespace

Target saved_plan_target() {
  return {"saved_plan", plan_seeds, check_saved_plan, &v1::Plan::default_instance()};
}

}  // namespace shardplan::fuzz
