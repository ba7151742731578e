// Follows grids of indices, so that indexing which only spreads a mask keeps the batch free.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "planner/import/onnx/value.h"

namespace shardplan::onnx_import {

// The strides of an operator's result, which has `shape`, if that is a grid.
std::optional<Shape> grid_strides(std::string_view kind, const Values& inputs, const Shape& shape);

// The dimension that each piece counts along; none unless all do.
std::vector<int> counted_dims(const Values& pieces);

// Whether the elements are 0, 1, 2... in row-major order.
bool counts_elements(const Value& indices);

}  // namespace shardplan::onnx_import
