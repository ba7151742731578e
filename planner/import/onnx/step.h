// One node as its lowering sees it, and the lowerings by operator.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/import/onnx/writer.h"

namespace shardplan::onnx_import {

// Every method throws BadInput if the node lacks what is asked for and there is no fallback.
struct Step {
  const Node& node;
  std::map<std::string, const NodeAttribute*, std::less<>> attributes;
  std::vector<std::optional<Value>> inputs;
  int64_t opset = 0;
  int64_t stretch = 1;  // how many times the file's fixed batch the inputs have
  Writer& writer;

  bool has(int index) const { return index < count(inputs) && inputs[index].has_value(); }
  const Value& input(int index = 0) const;
  const Value& input_with_dims(int index, int least, int most = kMaxTensorDims) const;
  Values given_inputs() const;

  // An input that must be known before the model runs.
  const Elements& known(int index) const;
  double known_scalar(int index) const;

  double number(std::string_view name, std::optional<double> fallback = {}) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const;
  std::string text(std::string_view name, std::string_view fallback) const;
  Shape integers(std::string_view name, std::optional<Shape> fallback = {}) const;

  // A list that was an attribute in older opsets and is an input in newer ones.
  Shape list(std::string_view name, int index, std::optional<Shape> fallback = {}) const;

  // The attribute `axis`, as a dimension of input 0.
  int axis(std::optional<int64_t> fallback = {}) const;
};

// An axis, counted from the end if negative. These throw BadInput if there is none, or it repeats.
int dim_among(int64_t axis, int rank);
Shape dims_among(Shape axes, int rank);

// first, first + 1, ..., end - 1
Shape dims_between(int first, int end);

// Gives the node's first outputs, in order.
using Lowering = Values (*)(const Step&);
using Lowerings = std::map<std::string, Lowering, std::less<>>;

// A file each.
Lowerings attention_lowerings();
Lowerings constant_lowerings();
Lowerings elementwise_lowerings();
Lowerings indexing_lowerings();
Lowerings normalization_lowerings();
Lowerings product_lowerings();
Lowerings reduction_lowerings();
Lowerings shape_lowerings();
Lowerings window_lowerings();

}  // namespace shardplan::onnx_import
