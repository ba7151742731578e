#include "planner/import/onnx/grids.h"

#include <algorithm>
#include <span>

namespace shardplan::onnx_import {
namespace {

// A grid's elements index a tensor, so no stride of interest is longer.
bool is_stride(double stride) {
  return stride >= 0 && stride <= static_cast<double>(kMaxTensorElements);
}

// Only where the counted dimensions stay as they are.
std::optional<Shape> reshaped_strides(const Value& x, const Shape& shape) {
  if (!x.strides) return std::nullopt;
  Shape strides(shape.size());
  for (int dim = 0; dim < x.rank(); ++dim) {
    if ((*x.strides)[dim] == 0) continue;
    const int64_t before = product(std::span(x.shape).first(dim));
    int place = 0;
    while (place < count(shape) &&
           (shape[place] != x.shape[dim] || product(std::span(shape).first(place)) != before)) {
      ++place;
    }
    if (place == count(shape)) return std::nullopt;
    strides[place] = (*x.strides)[dim];
  }
  return strides;
}

// Of the grids' sum, times a factor, broadcast to `shape`.
std::optional<Shape> summed_strides(const Values& grids, double factor, const Shape& shape) {
  Elements strides(shape.size());
  for (const Value& grid : grids) {
    if (!grid.strides) return std::nullopt;
    const int added = count(shape) - grid.rank();
    for (int dim = 0; dim < grid.rank(); ++dim) {
      if (grid.shape[dim] != shape[added + dim]) continue;
      strides[added + dim] += factor * static_cast<double>((*grid.strides)[dim]);
    }
  }
  if (!std::ranges::all_of(strides, is_stride)) return std::nullopt;
  return to_integers(strides);
}

}  // namespace

std::optional<Shape> grid_strides(std::string_view kind, const Values& inputs, const Shape& shape) {
  if (kind == "reshape") return reshaped_strides(inputs.front(), shape);
  if (kind == "expand" || kind == "add") return summed_strides(inputs, 1, shape);
  for (int grid = 0; kind == "mul" && grid < 2; ++grid) {
    const Value& other = inputs[1 - grid];
    const std::optional<double> factor = other.scalar();
    if (!factor || is_floating(other.dtype) || !inputs[grid].strides) continue;
    return summed_strides({inputs[grid]}, *factor, shape);
  }
  return std::nullopt;
}

std::vector<int> counted_dims(const Values& pieces) {
  std::vector<int> dims;
  for (const Value& piece : pieces) {
    if (!piece.strides || std::ranges::count(*piece.strides, 0) != piece.rank() - 1) return {};
    const auto counted = std::ranges::find(*piece.strides, 1);
    if (counted == piece.strides->end()) return {};
    dims.push_back(static_cast<int>(counted - piece.strides->begin()));
  }
  return dims;
}

bool counts_elements(const Value& indices) {
  if (!indices.strides) return false;
  for (int dim = 0; dim < indices.rank(); ++dim) {
    const int64_t after = product(std::span(indices.shape).subspan(dim + 1));
    if (indices.shape[dim] > 1 && (*indices.strides)[dim] != after) return false;
  }
  return true;
}

}  // namespace shardplan::onnx_import
