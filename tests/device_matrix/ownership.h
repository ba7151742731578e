// Who holds what, worked out an index at a time; and random matrices and layouts to ask it about.
#pragma once

#include <cstdint>
#include <vector>

#include "device_matrix/layout.h"

namespace shardplan {

using Indices = std::vector<int64_t>;

// In the order of the device list.
std::vector<Coordinates> every_device(const DeviceMatrix& matrix);

// The positions of the devices that agree outside `axes`, a list for each group.
std::vector<Indices> positions_by_group(const DeviceMatrix& matrix, AxisSet axes);

Indices owned_indices(int64_t length, const Cuts& cuts, const Coordinates& device);

// As row-major offsets into the whole tensor, rising.
Indices owned_elements(const Shape& shape, const Layout& layout, const Coordinates& device);

// These draw, so they work only inside a property.
DeviceMatrix draw_matrix();
AxisSet draw_axes(const DeviceMatrix& matrix);
Shape draw_shape();
Layout draw_layout(const DeviceMatrix& matrix, const Shape& shape);

}  // namespace shardplan
