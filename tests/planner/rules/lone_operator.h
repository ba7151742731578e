// One operator by itself, to ask for its rule.
#pragma once

#include <string>
#include <vector>

#include "planner/rules/catalog.h"
#include "planner/rules/graph_builder.h"

namespace shardplan {

struct Operand {
  Shape shape;
  DType dtype = DType::kFloat32;
  bool frozen = false;
};

// The operator is named "op". `declared` are the shapes of its outputs, for kinds that need them.
inline Graph lone_operator(const std::string& kind, const std::vector<Operand>& operands,
                           const Attributes& attributes = {},
                           const std::vector<Shape>& declared = {}) {
  GraphBuilder builder("lone");
  std::vector<TensorId> inputs;
  inputs.reserve(operands.size());
  for (const Operand& operand : operands) {
    inputs.push_back(
        builder.declare({"in" + std::to_string(inputs.size()), operand.shape, operand.dtype,
                         TensorKind::kParameter, is_floating(operand.dtype) && !operand.frozen}));
  }
  std::vector<std::string> names;
  for (const Shape& shape : declared) {
    builder.declare({names.emplace_back("out" + std::to_string(names.size())), shape});
  }
  if (names.empty()) names = {"out"};
  const std::vector<TensorId> outputs = builder.add("op", kind, inputs, names, attributes);
  return std::move(builder).finish(outputs);
}

inline Rule lone_rule(const std::string& kind, const std::vector<Operand>& operands,
                      const Attributes& attributes = {}, const std::vector<Shape>& declared = {}) {
  const Graph graph = lone_operator(kind, operands, attributes, declared);
  return rule_for(call_of(graph, graph.operators[0]));
}

inline Operand floats(Shape shape) { return {std::move(shape)}; }
inline Operand indices(Shape shape) { return {std::move(shape), DType::kInt64}; }

}  // namespace shardplan
