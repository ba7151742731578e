#include "device_matrix/tensor_map.h"

#include <utility>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan {

DeviceMatrix unnamed_device_matrix(const std::vector<int64_t>& sizes, std::vector<Rank> devices) {
  DeviceMatrix matrix = {.devices = std::move(devices)};
  for (const int64_t size : sizes) {
    matrix.axes.push_back({fmt::format("d{}", matrix.axes.size()), size});
  }
  check_device_matrix(matrix);
  return matrix;
}

Layout layout_from_tensor_map(const TensorMap& map, const DeviceMatrix& matrix) {
  const int axes = count(matrix.axes);
  Layout layout = whole_layout(count(map));
  AxisSet used;
  for (int dim = 0; dim < count(map); ++dim) {
    if (map[dim] == -1) continue;
    if (map[dim] < -1 || map[dim] >= axes) {
      refuse("tensor_map: entry {} is {}; on a device matrix of {} axes give -1 to {}", dim,
             map[dim], axes, axes - 1);
    }
    const auto axis = static_cast<AxisId>(axes - 1 - map[dim]);
    if (used.contains(axis)) {
      refuse("tensor_map: {} uses {} twice; an axis can split only one dimension", shape_text(map),
             map[dim]);
    }
    used.insert(axis);
    if (matrix.axes[axis].size > 1) layout.dims[dim] = {cut_along(matrix, axis)};
  }
  return layout;
}

std::optional<TensorMap> tensor_map_of(const Layout& layout, const DeviceMatrix& matrix) {
  TensorMap map;
  for (const Cuts& cuts : layout.dims) {
    if (cuts.size() > 1) return std::nullopt;
    map.push_back(cuts.empty() ? -1 : count(matrix.axes) - 1 - cuts.front().axis);
  }
  return map;
}

}  // namespace shardplan
