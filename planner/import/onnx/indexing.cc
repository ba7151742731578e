// Operators that pick elements by their positions.
#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "planner/import/onnx/grids.h"
#include "planner/import/onnx/step.h"

namespace shardplan::onnx_import {
namespace {

Value slice_backward(const Step& step, const Value& x, int dim, Shape bounds, int64_t stride) {
  const int64_t last = x.shape[dim] - 1;
  const int64_t start = std::max<int64_t>(std::min(bounds[0], last), 0);
  const int64_t end = std::max<int64_t>(std::min(bounds[1], last), -1);
  Shape shape = x.shape;
  shape[dim] = last >= 0 && start > end ? ceil_div(start - end, -stride) : 0;
  if (product(shape) == 0) return literal(shape, x.dtype, {});
  if (!x.elements) return step.writer.along("onnx.Slice", x, shape, x.dtype, {dim});
  Shape places(shape[dim]);
  for (int index = 0; index < count(places); ++index) places[index] = start + (index * stride);
  return step.writer.apply("gather", {x, list_literal(places)}, {{"dim", int64_t{dim}}});
}

Values lower_slice(const Step& step) {
  Value x = step.input();
  const Shape starts = step.list("starts", 1);
  const Shape ends = step.list("ends", 2);
  const Shape dims = dims_among(step.list("axes", 3, dims_between(0, count(starts))), x.rank());
  const Shape strides = step.list("steps", 4, Shape(starts.size(), 1));
  if (starts.size() != dims.size() || ends.size() != dims.size() || strides.size() != dims.size()) {
    refuse("its starts, ends, axes and steps must be equally many");
  }
  for (int index = 0; index < count(dims); ++index) {
    const int dim = static_cast<int>(dims[index]);
    const int64_t length = x.shape[dim];
    Shape bounds = {starts[index], ends[index]};
    for (int64_t& bound : bounds) bound += bound < 0 ? length : 0;
    if (strides[index] == 0) refuse("a step is 0");
    x = strides[index] < 0
            ? slice_backward(step, x, dim, bounds, strides[index])
            : step.writer.slice(x, dim, std::clamp<int64_t>(bounds[0], 0, length),
                                std::clamp<int64_t>(bounds[1], 0, length), strides[index]);
  }
  return {x};
}

// One known index is a slice, which leaves the dimension free to split elsewhere. All of them in
// order are a reshape.
Values lower_gather(const Step& step) {
  const Value& table = step.input(0);
  const Value& indices = step.input(1);
  const int dim = step.axis(0);
  if (const std::optional<double> index = indices.scalar()) {
    const int64_t length = table.shape[dim];
    const int64_t place = to_integer(*index) + (*index < 0 ? length : 0);
    if (place < 0 || place >= length) refuse("there is no index {} among {}", *index, length);
    Shape shape = table.shape;
    shape.insert(shape.erase(shape.begin() + dim), indices.rank(), 1);
    if (table.kind != TensorKind::kParameter) {
      return {step.writer.reshape(step.writer.slice(table, dim, place, place + 1), shape)};
    }
  }
  if (table.kind != TensorKind::kParameter && counts_elements(indices) &&
      product(indices.shape) == table.shape[dim]) {
    Shape shape = table.shape;
    shape.insert(shape.erase(shape.begin() + dim), indices.shape.begin(), indices.shape.end());
    return {step.writer.reshape(table, shape)};
  }
  if (dim == 0 && table.rank() == 2) return {step.writer.apply("embedding", {table, indices})};
  return {step.writer.apply("gather", {table, indices}, {{"dim", int64_t{dim}}})};
}

// The indices may be shorter than the input in any dimension.
Values lower_gather_elements(const Step& step) {
  Value x = step.input(0);
  const Value& indices = step.input_with_dims(1, x.rank(), x.rank());
  const int axis = step.axis(0);
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (dim != axis) x = step.writer.slice(x, dim, 0, std::min(indices.shape[dim], x.shape[dim]));
  }
  return {step.writer.apply("gather_elements", {x, indices}, {{"dim", int64_t{axis}}})};
}

// x[i, j] for a grid of all i and j, as masks are built, only spreads x over the grid. Gives the
// shape in which x broadcasts to it.
std::optional<Shape> spread_over_grid(const Value& x, const Value& indices) {
  const std::vector<int>& coordinates = indices.coordinates;
  if (count(coordinates) != x.rank()) return std::nullopt;
  Shape shape(indices.rank() - 1, 1);
  for (int dim = 0; dim < x.rank(); ++dim) {
    const int place = coordinates[dim];
    const bool in_order = place < count(shape) && (dim == 0 || place > coordinates[dim - 1]);
    if (!in_order || indices.shape[place] != x.shape[dim]) return std::nullopt;
    shape[place] = x.shape[dim];
  }
  return shape;
}

Values lower_gather_nd(const Step& step) {
  const Value& x = step.input_with_dims(0, 1);
  const Value& indices = step.input_with_dims(1, 1);
  const int64_t shared = step.integer("batch_dims", 0);
  const int64_t indexed = shared + indices.shape.back();
  if (shared < 0 || indexed > x.rank()) {
    refuse("{} cannot index {}", shape_text(indices.shape), shape_text(x.shape));
  }
  Shape shape(indices.shape.begin(), indices.shape.end() - 1);
  if (const std::optional<Shape> spread = spread_over_grid(x, indices)) {
    return {step.writer.expand(step.writer.reshape(x, *spread), shape)};
  }
  if (indexed == 1 && shared == 0) {
    return {step.writer.apply("gather", {x, step.writer.reshape(indices, shape)})};
  }
  shape.insert(shape.end(), x.shape.begin() + indexed, x.shape.end());
  return step.writer.apply_many("onnx.GatherND", {x, indices}, {}, {Tensor{"", shape, x.dtype}});
}

// No rule splits these, but their shapes are known.
Values lower_scatter(const Step& step) {
  const Value& x = step.input();
  return step.writer.apply_many("onnx." + step.node.type, step.given_inputs(), {},
                                {Tensor{"", x.shape, x.dtype}});
}

Values lower_one_hot(const Step& step) {
  const Value indices = step.writer.cast(step.input(), DType::kInt64);
  const Value hot =
      step.writer.apply("one_hot", {indices}, {{"classes", to_integer(step.known_scalar(1))}});
  Shape order = dims_between(0, indices.rank());
  order.insert(order.begin() + dim_among(step.integer("axis", -1), hot.rank()), indices.rank());
  return {step.writer.transpose(step.writer.cast(hot, step.input(2).dtype), order)};
}

}  // namespace

Lowerings indexing_lowerings() {
  return {{"Slice", lower_slice},
          {"Gather", lower_gather},
          {"GatherElements", lower_gather_elements},
          {"GatherND", lower_gather_nd},
          {"ScatterElements", lower_scatter},
          {"ScatterND", lower_scatter},
          {"OneHot", lower_one_hot}};
}

}  // namespace shardplan::onnx_import
