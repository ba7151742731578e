#include "device_matrix/device_matrix.h"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/text.h"

namespace shardplan {
namespace {

bool is_identifier(std::string_view name) {
  const auto is_word_letter = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  return !name.empty() && std::isalpha(static_cast<unsigned char>(name.front())) != 0 &&
         std::ranges::all_of(name, is_word_letter);
}

void check_device_list(const DeviceMatrix& matrix) {
  if (count(matrix.devices) != device_count(matrix)) {
    refuse("devices: {} are listed, but the device matrix has {} places", matrix.devices.size(),
           device_count(matrix));
  }
  std::vector<Rank> sorted = matrix.devices;
  std::ranges::sort(sorted);
  if (sorted.front() < 0) refuse("devices: rank {} is negative", sorted.front());
  const auto twice = std::ranges::adjacent_find(sorted);
  if (twice != sorted.end()) refuse("devices: rank {} is listed twice", *twice);
}

}  // namespace

void check_device_matrix(const DeviceMatrix& matrix) {
  if (matrix.axes.empty() || count(matrix.axes) > kMaxAxes) {
    refuse("device_matrix: it has {} axes; give 1 to {}", matrix.axes.size(), kMaxAxes);
  }
  int64_t devices = 1;
  for (AxisId id = 0; id < count(matrix.axes); ++id) {
    const Axis& axis = matrix.axes[id];
    if (!is_identifier(axis.name)) {
      refuse("device_matrix: the axis name {} must be a letter, then letters, digits or _",
             in_quotes(axis.name));
    }
    if (find_axis(matrix, axis.name) != id) {
      refuse("device_matrix: two axes are named {}", axis.name);
    }
    if (axis.size < 1) {
      refuse("device_matrix: axis {} has size {}; it must be at least 1", axis.name, axis.size);
    }
    if (axis.size > kMaxDevices / devices) {
      refuse("device_matrix: it has more than the limit of {} devices", kMaxDevices);
    }
    devices *= axis.size;
  }
  if (!matrix.devices.empty()) check_device_list(matrix);
}

DeviceMatrix parse_device_matrix(std::string_view text) {
  DeviceMatrix matrix;
  for (const std::string_view entry : split_text(text, ',')) {
    const std::vector<std::string_view> sides = split_text(entry, '=');
    const std::optional<int64_t> size = sides.size() == 2 ? parse_integer(sides[1]) : std::nullopt;
    if (!size) refuse("mesh: {} is not NAME=SIZE, as in x=4,y=2", in_quotes(entry));
    matrix.axes.push_back({std::string(sides[0]), *size});
  }
  check_device_matrix(matrix);
  return matrix;
}

std::string to_text(const DeviceMatrix& matrix) {
  std::string text;
  for (const Axis& axis : matrix.axes) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", axis.name, axis.size);
  }
  return text;
}

AxisSet all_axes(const DeviceMatrix& matrix) {
  return AxisSet::from_bits((1U << matrix.axes.size()) - 1);
}

std::optional<AxisId> find_axis(const DeviceMatrix& matrix, std::string_view name) {
  const auto found = std::ranges::find(matrix.axes, name, &Axis::name);
  if (found == matrix.axes.end()) return std::nullopt;
  return static_cast<AxisId>(found - matrix.axes.begin());
}

std::vector<std::string> axis_names(const DeviceMatrix& matrix, AxisSet axes) {
  std::vector<std::string> names;
  for (const AxisId axis : axes) names.push_back(matrix.axes[axis].name);
  return names;
}

std::string to_text(const DeviceMatrix& matrix, AxisSet axes) {
  return fmt::to_string(fmt::join(axis_names(matrix, axes), "."));
}

int64_t device_count(const DeviceMatrix& matrix) { return group_size(matrix, all_axes(matrix)); }

int64_t group_size(const DeviceMatrix& matrix, AxisSet axes) {
  int64_t size = 1;
  for (const AxisId axis : axes) size *= matrix.axes[axis].size;
  return size;
}

int64_t stride_of(const DeviceMatrix& matrix, AxisId axis) {
  int64_t stride = 1;
  for (AxisId inner = axis + 1; inner < count(matrix.axes); ++inner) {
    stride *= matrix.axes[inner].size;
  }
  return stride;
}

int64_t position_of(const DeviceMatrix& matrix, Rank rank) {
  if (matrix.devices.empty()) {
    if (rank < 0 || rank >= device_count(matrix)) {
      refuse("rank: {} is not in the device matrix, whose ranks are 0 to {}", rank,
             device_count(matrix) - 1);
    }
    return rank;
  }
  const auto found = std::ranges::find(matrix.devices, rank);
  if (found == matrix.devices.end()) refuse("rank: {} is not in the device list", rank);
  return found - matrix.devices.begin();
}

Rank rank_at(const DeviceMatrix& matrix, int64_t position) {
  return matrix.devices.empty() ? static_cast<Rank>(position) : matrix.devices[position];
}

Coordinates coordinates_at(const DeviceMatrix& matrix, int64_t position) {
  Coordinates coordinates(matrix.axes.size());
  for (AxisId axis = count(matrix.axes) - 1; axis >= 0; --axis) {
    coordinates[axis] = position % matrix.axes[axis].size;
    position /= matrix.axes[axis].size;
  }
  return coordinates;
}

}  // namespace shardplan
