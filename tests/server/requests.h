// Requests for tests, written in protobuf's text format.
#pragma once

#include <random>
#include <stdexcept>
#include <string>

#include <google/protobuf/text_format.h>

#include "shardplan/v1/planning.pb.h"
#include "shardplan/v1/solve.pb.h"
#include "tests/server/programs.h"

namespace shardplan {

template <typename Message>
Message message_from(const std::string& text) {
  Message message;
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) {
    throw std::invalid_argument("not a " + message.GetTypeName() + ": " + text);
  }
  return message;
}

// For one of the examples on four devices, with any further fields.
inline v1::PlanRequest request_for(const std::string& example, const std::string& fields = "") {
  auto request = message_from<v1::PlanRequest>("cluster { preset: 'h100:1x4' }");
  request.mutable_model()->mutable_file()->set_name(example);
  request.mutable_model()->mutable_file()->set_content(text_in(example_path(example)));
  request.MergeFrom(message_from<v1::PlanRequest>(fields));
  return request;
}

// For a problem with so many random edges that no search proves its answer, with any further
// fields.
inline v1::SolveRequest endless_request(const std::string& fields = "") {
  constexpr int kNodes = 200;
  constexpr int kStrategies = 6;
  constexpr int kEdges = 10 * kNodes;
  std::mt19937 random(1);
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  auto request = message_from<v1::SolveRequest>(fields);
  v1::Problem& problem = *request.mutable_problem();
  for (int index = 0; index < kNodes; ++index) {
    v1::Problem::Node& node = *problem.add_nodes();
    node.mutable_costs()->Resize(kStrategies, 0);
    node.mutable_usages()->Resize(kStrategies, 0);
  }
  for (int index = 0; index < kEdges; ++index) {
    v1::Problem::Edge& edge = *problem.add_edges();
    edge.set_source(below(kNodes));
    edge.set_target(below(kNodes));
    edge.set_table(index);
    v1::Problem::Table& table = *problem.add_tables();
    for (int entry = 0; entry < kStrategies * kStrategies; ++entry) table.add_costs(below(1000));
  }
  return request;
}

}  // namespace shardplan
