// MindSpore's numeric view of a layout.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "device_matrix/layout.h"

namespace shardplan {

// One entry per tensor dimension: the axis that splits it, counted from the right, or -1 for whole.
// On axes x, y the map [-1, 0] is the layout `_,y`.
using TensorMap = std::vector<int64_t>;

// A checked matrix whose axes are named by their place: d0, d1, ...
DeviceMatrix unnamed_device_matrix(const std::vector<int64_t>& sizes,
                                   std::vector<Rank> devices = {});

// Throws BadInput for an entry out of range, or an axis used twice.
Layout layout_from_tensor_map(const TensorMap& map, const DeviceMatrix& matrix);

// Nothing if a dimension has several cuts. A pending sum is not part of a tensor map.
std::optional<TensorMap> tensor_map_of(const Layout& layout, const DeviceMatrix& matrix);

}  // namespace shardplan
