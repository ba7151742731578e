// Operators that make a tensor out of shapes alone.
#include <algorithm>
#include <bit>
#include <cmath>

#include "base/errors.h"
#include "base/hash.h"
#include "planner/import/onnx/step.h"

namespace shardplan::onnx_import {
namespace {

// Two constants in the file are two, whatever they hold.
uint64_t identity_of_node(const Node& node) { return std::hash<std::string>()(node.outputs[0]); }

Values lower_constant(const Step& step) {
  for (const auto& [name, attribute] : step.attributes) {
    if (attribute->tensor) return {constant_of(*attribute->tensor, identity_of_node(step.node))};
    const DType dtype = name.starts_with("value_int") ? DType::kInt64 : DType::kFloat32;
    if (name == "value_int" || name == "value_float")
      return {literal({}, dtype, attribute->numbers)};
    if (name == "value_ints" || name == "value_floats") {
      return {literal({count(attribute->numbers)}, dtype, attribute->numbers)};
    }
  }
  refuse("it needs a value that is a tensor or numbers");
}

Values lower_shape(const Step& step) {
  const Shape& shape = step.input().shape;
  const int64_t rank = count(shape);
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = step.integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", rank));
  return {list_literal({shape.begin() + start, shape.begin() + end})};
}

Values lower_size(const Step& step) {
  return {literal({}, DType::kInt64, {static_cast<double>(product(step.input().shape))})};
}

Values lower_constant_of_shape(const Step& step) {
  Value fill = literal({}, DType::kFloat32, {0});
  if (const auto found = step.attributes.find("value"); found != step.attributes.end()) {
    const std::optional<Stored>& tensor = found->second->tensor;
    if (!tensor) refuse("the attribute value must be a tensor");
    fill = step.writer.reshape(constant_of(*tensor, identity_of_node(step.node)), {});
  }
  const Shape shape = to_integers(step.known(0));
  check_lengths(shape);
  return {product(shape) == 0 ? literal(shape, fill.dtype, {}) : step.writer.expand(fill, shape)};
}

Values lower_range(const Step& step) {
  const double start = step.known_scalar(0);
  const double delta = step.known_scalar(2);
  if (delta == 0) refuse("its step is 0");
  const int64_t length =
      std::max<int64_t>(to_integer(std::ceil((step.known_scalar(1) - start) / delta)), 0);
  const DType dtype = step.input().dtype;
  Value range = opaque_constant(
      {length}, dtype, mix(std::bit_cast<uint64_t>(start), std::bit_cast<uint64_t>(delta)));
  if (length <= kMostKnownElements) {
    Elements elements(length);
    for (int index = 0; index < length; ++index) elements[index] = start + (index * delta);
    range = literal({length}, dtype, elements);
  }
  if (start == 0 && delta == 1) range.strides = Shape{1};
  return {range};
}

// The identity matrix, or noise.
Values lower_filled_like(const Step& step) {
  const Value& like = step.input();
  const DType dtype =
      step.attributes.contains("dtype") ? dtype_of(step.integer("dtype")) : like.dtype;
  return {opaque_constant(like.shape, dtype, identity_of_node(step.node))};
}

}  // namespace

Lowerings constant_lowerings() {
  return {{"Constant", lower_constant},
          {"Shape", lower_shape},
          {"Size", lower_size},
          {"ConstantOfShape", lower_constant_of_shape},
          {"Range", lower_range},
          {"EyeLike", lower_filled_like},
          {"RandomNormalLike", lower_filled_like},
          {"RandomUniformLike", lower_filled_like}};
}

}  // namespace shardplan::onnx_import
