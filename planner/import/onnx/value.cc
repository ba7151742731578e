#include "planner/import/onnx/value.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/errors.h"
#include "base/hash.h"
#include "base/text.h"

namespace shardplan::onnx_import {

std::optional<double> Value::scalar() const {
  return elements && elements->size() == 1 ? std::optional(elements->front()) : std::nullopt;
}

void check_lengths(const Shape& shape) {
  if (count(shape) > kMaxTensorDims) {
    refuse("a tensor has {} dimensions; the limit is {}", shape.size(), kMaxTensorDims);
  }
  int64_t elements = 1;
  for (const int64_t length : shape) {
    if (length < 0) refuse("the shape {} has a negative length", shape_text(shape));
    if (length > kMaxTensorElements / elements) {
      refuse("the shape {} is over the limit of {} elements", shape_text(shape),
             kMaxTensorElements);
    }
    elements *= std::max<int64_t>(length, 1);
  }
}

Value opaque_constant(Shape shape, DType dtype, uint64_t identity) {
  check_lengths(shape);
  identity = mix(mix(identity, 0), static_cast<uint64_t>(dtype));
  for (const int64_t length : shape) identity = mix(identity, length);
  Value value = {.shape = std::move(shape), .dtype = dtype, .identity = identity};
  if (value.is_empty()) value.elements.emplace();
  return value;
}

Value literal(Shape shape, DType dtype, Elements elements) {
  uint64_t identity = mix(shape.size(), 0);
  for (const double element : elements) identity = mix(identity, std::bit_cast<uint64_t>(element));
  Value value = opaque_constant(std::move(shape), dtype, identity);
  if (product(value.shape) != std::ssize(elements)) {
    refuse("a tensor of the shape {} has {} elements", shape_text(value.shape), elements.size());
  }
  if (std::ssize(elements) <= kMostKnownElements) value.elements = std::move(elements);
  return value;
}

Value list_literal(const Shape& integers) {
  return literal({count(integers)}, DType::kInt64, {integers.begin(), integers.end()});
}

Value constant_of(const Stored& stored, uint64_t identity) {
  const DType dtype = dtype_of(stored.type);
  return stored.elements ? literal(stored.shape, dtype, *stored.elements)
                         : opaque_constant(stored.shape, dtype, identity);
}

DType dtype_of(int64_t onnx_type) {
  constexpr int64_t kFirstNarrowType = 17;  // 8 bits or fewer, from here on
  constexpr int64_t kLastNarrowType = 26;
  static const std::map<int64_t, DType> dtypes = {
      {1, DType::kFloat32},  {2, DType::kUInt8},    {3, DType::kUInt8},  {4, DType::kInt32},
      {5, DType::kInt32},    {6, DType::kInt32},    {7, DType::kInt64},  {9, DType::kBool},
      {10, DType::kFloat16}, {11, DType::kFloat64}, {12, DType::kInt32}, {13, DType::kInt64},
      {16, DType::kBFloat16}};
  if (const auto found = dtypes.find(onnx_type); found != dtypes.end()) return found->second;
  if (onnx_type >= kFirstNarrowType && onnx_type <= kLastNarrowType) return DType::kUInt8;
  refuse("the data type {} is not that of a tensor of real numbers or truth values", onnx_type);
}

int64_t to_integer(double number) {
  constexpr double kLargest = 0x1p60;
  return std::isnan(number) ? 0 : static_cast<int64_t>(std::clamp(number, -kLargest, kLargest));
}

Shape to_integers(const Elements& numbers) {
  Shape integers(numbers.size());
  std::ranges::transform(numbers, integers.begin(), to_integer);
  return integers;
}

}  // namespace shardplan::onnx_import
