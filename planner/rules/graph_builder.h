// Makes a checked graph. Every importer goes through it.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "planner/graph/graph.h"
#include "planner/rules/call.h"

namespace shardplan {

// Every method throws BadInput, naming the tensor or operator at fault.
//
//   GraphBuilder builder("mlp");
//   const TensorId x = builder.input("x", {8, 128, 64}, DType::kFloat32);
//   const TensorId y = builder.apply("up", "linear", {x, builder.parameter("w", {256, 64})});
//   const Graph graph = std::move(builder).finish({builder.apply("loss", "mean", {y})});
class GraphBuilder {
 public:
  explicit GraphBuilder(std::string name);

  // Adds any tensor. An activation is declared only to give the shape and dtype of a later
  // operator's output, which `reshape`, `expand` and operators without a rule need.
  TensorId declare(Tensor tensor);

  // Dimension 0 is the batch. Dimension 1 is the sequence if there are more, or the dtype is
  // integer.
  TensorId input(std::string name, Shape shape, DType dtype);
  TensorId parameter(std::string name, Shape shape, DType dtype = DType::kFloat32);

  // Gives a parameter a further name, as tied weights have.
  void alias(TensorId parameter, std::string name);

  // Adds an operator. Its rule gives the outputs' dtypes, and shapes that must agree with any
  // declared.
  std::vector<TensorId> add(std::string name, std::string kind, std::vector<TensorId> inputs,
                            const std::vector<std::string>& outputs, Attributes attributes = {});

  // An operator with one output, which takes the operator's name.
  TensorId apply(const std::string& name, std::string kind, std::vector<TensorId> inputs,
                 Attributes attributes = {});
  TensorId reshape(const std::string& name, TensorId input, Shape shape);

  // By name or alias.
  TensorId find(const std::string& name) const;
  const Tensor& tensor(TensorId id) const { return graph_.tensors[id]; }

  Graph finish(std::vector<TensorId> outputs) &&;

 private:
  void claim_name(const std::string& name, TensorId id);
  Call checked_call(const Operator& op, const std::vector<std::string>& outputs) const;
  TensorId define(Tensor output, const Operator& op);

  Graph graph_;
  std::optional<int64_t> batch_;
  std::unordered_map<std::string, TensorId> tensor_names_;
  std::unordered_set<std::string> operator_names_;
  std::vector<bool> has_value_;  // false for a declared activation until its operator is added
};

}  // namespace shardplan
