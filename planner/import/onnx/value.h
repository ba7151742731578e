// A tensor on its way from an ONNX model to a graph.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/import/onnx/model.h"

namespace shardplan::onnx_import {

// A constant is whatever depends on no parameter and on no input's elements: a shape, a range of
// positions, a causal mask. It enters the graph only if an operator reads it.
struct Value {
  std::string name;
  Shape shape;  // a constant may have a length of 0
  DType dtype = DType::kFloat32;
  TensorKind kind = TensorKind::kConstant;
  std::optional<Elements> elements;
  TensorId id = 0;        // of an input or an activation
  uint64_t identity = 0;  // of a constant or a parameter; equal for two that are made alike
  // Of a grid: a constant whose elements are the sum of each index times its stride, as a range's.
  std::optional<Shape> strides;
  std::vector<int> coordinates;  // of grids stacked along the last dimension: what each counts
  const Node* writer = nullptr;

  int rank() const { return count(shape); }
  bool is_constant() const { return kind == TensorKind::kConstant; }
  bool is_empty() const { return product(shape) == 0; }
  std::optional<double> scalar() const;  // the only element, if it is known
};

using Values = std::vector<Value>;

// Throws BadInput for a negative length, or past the limits on a tensor.
void check_lengths(const Shape& shape);

// A constant whose elements are known, or with none given, one that `identity` tells from others.
Value literal(Shape shape, DType dtype, Elements elements);
Value opaque_constant(Shape shape, DType dtype, uint64_t identity);
Value list_literal(const Shape& integers);
Value constant_of(const Stored& stored, uint64_t identity);

// The nearest dtype that a graph has. Throws BadInput for strings and complex numbers.
DType dtype_of(int64_t onnx_type);

// Toward zero, and held within 2^60 either way, so that a few may be added.
int64_t to_integer(double number);
Shape to_integers(const Elements& numbers);

}  // namespace shardplan::onnx_import
