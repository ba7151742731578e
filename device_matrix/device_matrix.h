// Devices arranged along named axes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device_matrix/axis_set.h"

namespace shardplan {

using Rank = int32_t;

// One index per axis.
using Coordinates = std::vector<int64_t>;

constexpr int kMaxAxes = 16;
constexpr int64_t kMaxDevices = 1 << 18;

struct Axis {
  std::string name;
  int64_t size = 1;
  bool operator==(const Axis&) const = default;
};

// Row major: the last axis varies fastest. In x=2,y=3 the fifth device is at x=1, y=1.
struct DeviceMatrix {
  std::vector<Axis> axes;
  std::vector<Rank> devices;  // any distinct ranks, in any order; empty means 0, 1, 2, ...
  bool operator==(const DeviceMatrix&) const = default;
};

// Throws BadInput unless the names are distinct identifiers, the sizes are positive and within the
// limits, and the device list fills the matrix. Every other function assumes this.
void check_device_matrix(const DeviceMatrix& matrix);

// Reads and checks "x=4,y=2".
DeviceMatrix parse_device_matrix(std::string_view text);
std::string to_text(const DeviceMatrix& matrix);

AxisSet all_axes(const DeviceMatrix& matrix);
std::optional<AxisId> find_axis(const DeviceMatrix& matrix, std::string_view name);
std::vector<std::string> axis_names(const DeviceMatrix& matrix, AxisSet axes);

// "dp.tp"
std::string to_text(const DeviceMatrix& matrix, AxisSet axes);

int64_t device_count(const DeviceMatrix& matrix);

// How many devices a group along these axes has.
int64_t group_size(const DeviceMatrix& matrix, AxisSet axes);

// How far apart in the device list two neighbours along `axis` are.
int64_t stride_of(const DeviceMatrix& matrix, AxisId axis);

// A position is an index into the device list. position_of throws BadInput for an unknown rank.
int64_t position_of(const DeviceMatrix& matrix, Rank rank);
Rank rank_at(const DeviceMatrix& matrix, int64_t position);
Coordinates coordinates_at(const DeviceMatrix& matrix, int64_t position);

}  // namespace shardplan
