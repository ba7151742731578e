// Operators that rearrange elements without changing them. Each acts on a shard as on a whole
// tensor, so only a right layout makes the shards add up to the right result.
#include <algorithm>
#include <numeric>

#include "planner/verify/simulator/kernels/kernel.h"

namespace shardplan::numeric {
namespace {

Arrays reshape_forward(const Frame& frame) {
  return {reshaped(frame.inputs[0], frame.output_shape())};
}

Arrays reshape_backward(const Frame& frame) {
  return {reshaped(frame.gradients[0], frame.shape(0))};
}

Indices dim_order(const Call& call) {
  Indices order = call.integers("order");
  for (int64_t& dim : order) dim = call.dim(dim);
  return order;
}

Arrays transpose_forward(const Frame& frame) {
  return {transposed(frame.inputs[0], dim_order(*frame.call))};
}

Arrays transpose_backward(const Frame& frame) {
  return {transposed(frame.gradients[0], inverse_of(dim_order(*frame.call)))};
}

Arrays expand_forward(const Frame& frame) {
  return {broadcast_to(frame.inputs[0], frame.output_shape())};
}

Arrays expand_backward(const Frame& frame) { return {sum_to(frame.gradients[0], frame.shape(0))}; }

// The indices that each of the pieces has along `dim` when they are put together.
std::vector<Indices> piece_indices(const std::vector<Region>& pieces, int dim) {
  std::vector<Indices> all;
  int64_t next = 0;
  for (const Region& piece : pieces) {
    Indices& indices = all.emplace_back(piece[dim].size());
    std::iota(indices.begin(), indices.end(), next);
    next += count(indices);
  }
  return all;
}

Arrays taken_apart(const Call& call, const Array& together, const std::vector<Region>& regions) {
  const int dim = call.dim(call.integer("dim"));
  Arrays pieces;
  for (Indices& indices : piece_indices(regions, dim)) {
    pieces.push_back(take_along(together, dim, std::move(indices)));
  }
  return pieces;
}

Array put_together(const Call& call, const Arrays& pieces, const std::vector<Region>& regions) {
  const int dim = call.dim(call.integer("dim"));
  Shape shape = pieces[0].shape;
  shape[dim] = 0;
  for (const Array& piece : pieces) shape[dim] += piece.shape[dim];
  Array together = filled(shape);
  const std::vector<Indices> indices = piece_indices(regions, dim);
  for (int piece = 0; piece < count(pieces); ++piece) {
    add_along(together, dim, indices[piece], pieces[piece]);
  }
  return together;
}

Arrays split_forward(const Frame& frame) {
  return taken_apart(*frame.call, frame.inputs[0], frame.output_regions);
}

Arrays split_backward(const Frame& frame) {
  return {put_together(*frame.call, frame.gradients, frame.output_regions)};
}

Arrays concat_forward(const Frame& frame) {
  return {put_together(*frame.call, frame.inputs, frame.input_regions)};
}

Arrays concat_backward(const Frame& frame) {
  return taken_apart(*frame.call, frame.gradients[0], frame.input_regions);
}

}  // namespace

Kernels shape_kernels() {
  return {{"reshape", {reshape_forward, reshape_backward}},
          {"transpose", {transpose_forward, transpose_backward}},
          {"expand", {expand_forward, expand_backward}},
          {"split", {split_forward, split_backward}},
          {"concat", {concat_forward, concat_backward}}};
}

}  // namespace shardplan::numeric
