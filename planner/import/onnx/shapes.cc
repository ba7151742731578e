// Operators that rearrange elements without changing them.
#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "base/text.h"
#include "planner/import/onnx/grids.h"
#include "planner/import/onnx/step.h"

namespace shardplan::onnx_import {
namespace {

Values lower_reshape(const Step& step) {
  const Value& x = step.input();
  Shape shape = step.list("shape", 1);
  for (int dim = 0; dim < std::min(count(shape), x.rank()); ++dim) {
    if (shape[dim] == 0 && !step.flag("allowzero")) shape[dim] = x.shape[dim];
  }
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  check_lengths(shape);
  const int64_t given = std::max<int64_t>(product(shape), 1);
  if (open != shape.end()) {
    // With a fixed batch of 1, [1, -1] means [batch, -1].
    const bool keeps_batch = x.rank() > 0 && !x.is_constant() && open != shape.begin() &&
                             shape[0] == 1 && x.shape[0] == step.stretch;
    if (keeps_batch) shape[0] = step.stretch;
    *open = product(x.shape) / (keeps_batch ? given * step.stretch : given);
  } else if (!shape.empty() && product(x.shape) == given * step.stretch) {
    shape[0] *= step.stretch;
  }
  return {step.writer.reshape(x, shape)};
}

Values lower_flatten(const Step& step) {
  const Value& x = step.input();
  const int dim = step.integer("axis", 1) == x.rank() ? x.rank() : step.axis(1);
  const std::span lengths(x.shape);
  return {step.writer.reshape(x, {product(lengths.first(dim)), product(lengths.subspan(dim))})};
}

Values lower_squeeze(const Step& step) {
  const Value& x = step.input();
  const Shape dims = dims_among(step.list("axes", 1, Shape()), x.rank());
  Shape shape;
  for (int dim = 0; dim < x.rank(); ++dim) {
    const bool goes = dims.empty() ? x.shape[dim] == 1 : std::ranges::count(dims, dim) > 0;
    if (!goes) shape.push_back(x.shape[dim]);
  }
  return {step.writer.reshape(x, shape)};
}

Values lower_unsqueeze(const Step& step) {
  Shape shape = step.input().shape;
  const Shape axes = step.list("axes", 1);
  check_lengths(Shape(shape.size() + axes.size(), 1));
  Shape dims = dims_among(axes, count(shape) + count(axes));
  std::ranges::sort(dims);
  for (const int64_t dim : dims) shape.insert(shape.begin() + dim, 1);
  return {step.writer.reshape(step.input(), shape)};
}

Values lower_transpose(const Step& step) {
  Shape reversed = dims_between(0, step.input().rank());
  std::ranges::reverse(reversed);
  return {step.writer.transpose(step.input(), step.integers("perm", reversed))};
}

// The input and the shape broadcast to each other.
Values lower_expand(const Step& step) {
  const Value& x = step.input();
  Shape shape = to_integers(step.known(1));
  if (x.rank() > count(shape)) shape.insert(shape.begin(), x.rank() - count(shape), 1);
  for (int back = 1; back <= x.rank(); ++back) {
    if (shape.end()[-back] == 1) shape.end()[-back] = x.shape.end()[-back];
  }
  return {step.writer.expand(x, shape)};
}

Values lower_tile(const Step& step) {
  Value x = step.input();
  const Shape repeats = to_integers(step.known(1));
  if (count(repeats) != x.rank()) refuse("it needs {} repeats, not {}", x.rank(), repeats.size());
  for (int dim = 0; dim < count(repeats); ++dim) {
    if (repeats[dim] == 1) continue;
    Shape tiled = x.shape;
    tiled[dim] = checked_multiply(tiled[dim], repeats[dim]);
    Shape apart = x.shape;
    apart.insert(apart.begin() + dim, 1);
    x = step.writer.reshape(x, apart);
    apart[dim] = repeats[dim];
    x = step.writer.reshape(step.writer.expand(x, apart), tiled);
  }
  return {x};
}

Values lower_concat(const Step& step) {
  Values pieces = step.given_inputs();
  std::erase_if(pieces, [](const Value& piece) { return piece.is_empty(); });
  if (pieces.size() < 2) return {pieces.empty() ? step.input() : pieces.front()};
  const int dim = dim_among(step.integer("axis"), pieces.front().rank());
  Value joined = step.writer.apply("concat", pieces, {{"dim", int64_t{dim}}});
  if (dim == joined.rank() - 1 && joined.shape[dim] == count(pieces)) {
    joined.coordinates = counted_dims(pieces);
  }
  return {joined};
}

// Unless their lengths are given, the pieces are equal but for a shorter last one.
Values lower_split(const Step& step) {
  const Value& x = step.input();
  const int dim = step.axis(0);
  const int pieces = count(step.node.outputs);
  Shape equal(pieces, ceil_div(x.shape[dim], pieces));
  equal.back() = x.shape[dim] - (equal.front() * (pieces - 1));
  const Shape lengths = step.list("split", 1, equal);
  const bool has_empty = std::ranges::count(lengths, 0) > 0;
  if (!x.is_constant() && !has_empty) {
    return step.writer.apply_many("split", {x}, {{"dim", int64_t{dim}}, {"lengths", lengths}},
                                  std::vector<std::optional<Tensor>>(pieces));
  }
  if (count(lengths) != pieces || std::ranges::min(lengths) < 0 ||
      std::accumulate(lengths.begin(), lengths.end(), int64_t{0}, checked_add) != x.shape[dim]) {
    refuse("a length of {} does not split into {} as {}", x.shape[dim], pieces,
           shape_text(lengths));
  }
  Values results;
  results.reserve(pieces);
  int64_t start = 0;
  for (const int64_t length : lengths) {
    results.push_back(step.writer.slice(x, dim, start, start + length));
    start += length;
  }
  return results;
}

int64_t block_size(const Step& step) {
  const int64_t block = step.integer("blocksize");
  if (block < 1 || block > kMostKnownElements) refuse("a blocksize of {} is out of range", block);
  return block;
}

Values lower_depth_to_space(const Step& step) {
  const Shape& x = step.input_with_dims(0, 4, 4).shape;
  const int64_t block = block_size(step);
  const int64_t channels = x[1] / (block * block);
  const bool blocks_first = step.text("mode", "DCR") == "DCR";
  const Value apart = step.writer.reshape(
      step.input(), blocks_first ? Shape{x[0], block, block, channels, x[2], x[3]}
                                 : Shape{x[0], channels, block, block, x[2], x[3]});
  const Value moved = step.writer.transpose(
      apart, blocks_first ? Shape{0, 3, 4, 1, 5, 2} : Shape{0, 1, 4, 2, 5, 3});
  return {step.writer.reshape(moved, {x[0], channels, x[2] * block, x[3] * block})};
}

Values lower_space_to_depth(const Step& step) {
  const Shape& x = step.input_with_dims(0, 4, 4).shape;
  const int64_t block = block_size(step);
  const Value apart =
      step.writer.reshape(step.input(), {x[0], x[1], x[2] / block, block, x[3] / block, block});
  return {step.writer.reshape(step.writer.transpose(apart, {0, 3, 5, 1, 2, 4}),
                              {x[0], x[1] * block * block, x[2] / block, x[3] / block})};
}

}  // namespace

Lowerings shape_lowerings() {
  return {{"Reshape", lower_reshape},
          {"Flatten", lower_flatten},
          {"Squeeze", lower_squeeze},
          {"Unsqueeze", lower_unsqueeze},
          {"Transpose", lower_transpose},
          {"Expand", lower_expand},
          {"Tile", lower_tile},
          {"Concat", lower_concat},
          {"Split", lower_split},
          {"DepthToSpace", lower_depth_to_space},
          {"SpaceToDepth", lower_space_to_depth}};
}

}  // namespace shardplan::onnx_import
