#include "tests/device_matrix/ownership.h"

#include <map>
#include <numeric>

#include "tests/support/property.h"

namespace shardplan {
namespace {

bool owns_index(int64_t index, int64_t length, const Cuts& cuts, const Coordinates& device) {
  for (const Cut& cut : cuts) {
    const int64_t chunk = (length + cut.parts - 1) / cut.parts;
    const int64_t part = index / chunk;
    if (!cut.is_local() && part != device[cut.axis]) return false;
    index -= part * chunk;
    length = std::min(chunk, length - (part * chunk));
  }
  return true;
}

void draw_cut(const DeviceMatrix& matrix, AxisId axis, int64_t length, Cuts& cuts) {
  const auto local = draw_from<int64_t>({1, 2, 3});
  int64_t parts = local;
  for (const Cut& cut : cuts) parts *= cut.parts;
  if (local > 1 && length % parts == 0) cuts.push_back({.parts = local});
  cuts.push_back(cut_along(matrix, axis));
}

}  // namespace

std::vector<Coordinates> every_device(const DeviceMatrix& matrix) {
  std::vector<Coordinates> devices = {{}};
  for (const Axis& axis : matrix.axes) {
    std::vector<Coordinates> longer;
    for (const Coordinates& device : devices) {
      for (int64_t index = 0; index < axis.size; ++index) {
        longer.emplace_back(device).push_back(index);
      }
    }
    devices = std::move(longer);
  }
  return devices;
}

std::vector<Indices> positions_by_group(const DeviceMatrix& matrix, AxisSet axes) {
  std::map<Coordinates, Indices> members;
  int64_t position = 0;
  for (Coordinates& device : every_device(matrix)) {
    for (const AxisId axis : axes) device[axis] = 0;
    members[device].push_back(position++);
  }
  std::vector<Indices> groups;
  groups.reserve(members.size());
  for (const auto& [first, group] : members) groups.push_back(group);
  return groups;
}

Indices owned_indices(int64_t length, const Cuts& cuts, const Coordinates& device) {
  Indices owned;
  for (int64_t index = 0; index < length; ++index) {
    if (owns_index(index, length, cuts, device)) owned.push_back(index);
  }
  return owned;
}

Indices owned_elements(const Shape& shape, const Layout& layout, const Coordinates& device) {
  Indices offsets = {0};
  for (int dim = 0; dim < count(shape); ++dim) {
    const Indices indices = owned_indices(shape[dim], layout.dims[dim], device);
    Indices longer;
    for (const int64_t offset : offsets) {
      for (const int64_t index : indices) longer.push_back((offset * shape[dim]) + index);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

DeviceMatrix draw_matrix() {
  DeviceMatrix matrix;
  int64_t devices = 1;
  for (const char name : std::string("wxyz").substr(4 - draw(1, 4))) {
    const int64_t size = devices > 12 ? 2 : draw_from<int64_t>({2, 2, 2, 3, 3, 4, 5, 1});
    matrix.axes.push_back({{name}, size});
    devices *= size;
  }
  return matrix;
}

AxisSet draw_axes(const DeviceMatrix& matrix) {
  return AxisSet::from_bits(draw(0, (1 << count(matrix.axes)) - 1));
}

Shape draw_shape() {
  Shape shape(draw_from<size_t>({1, 1, 2, 2, 2, 3, 3, 0}));
  const std::vector<int64_t> lengths =
      count(shape) == 3 ? Shape{1, 2, 3, 4, 5, 6} : Shape{1, 2, 3, 4, 5, 6, 7, 8, 12, 18};
  for (int64_t& length : shape) length = draw_from(lengths);
  return shape;
}

Layout draw_layout(const DeviceMatrix& matrix, const Shape& shape) {
  Layout layout = whole_layout(count(shape));
  std::vector<AxisId> axes(matrix.axes.size());
  std::iota(axes.begin(), axes.end(), 0);
  for (const AxisId axis : shuffled(axes)) {
    const int use = draw(0, 5);
    if (use == 0 || matrix.axes[axis].size == 1) continue;
    if (use == 1 || shape.empty()) {
      layout.pending.insert(axis);
      continue;
    }
    const int dim = draw(0, count(shape) - 1);
    draw_cut(matrix, axis, shape[dim], layout.dims[dim]);
  }
  return layout;
}

}  // namespace shardplan
