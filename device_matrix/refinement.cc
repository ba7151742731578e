#include "device_matrix/refinement.h"

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include "device_matrix/shards.h"

namespace shardplan {
namespace {

// One digit of a row-major index: it counts in steps of `stride`, up to `span`.
struct Digit {
  int64_t stride = 1;
  int64_t span = 1;

  bool contains(Digit part) const { return part.stride % stride == 0 && span % part.span == 0; }
  bool operator==(const Digit&) const = default;
};

std::vector<Digit> digits_of(const Shape& shape) {
  std::vector<Digit> digits;
  int64_t span = product(shape);
  for (const int64_t length : shape) {
    digits.push_back({span / length, span});
    span /= length;
  }
  return digits;
}

Digit digit_of(const DeviceMatrix& matrix, AxisId axis) {
  const int64_t stride = stride_of(matrix, axis);
  return {stride, stride * matrix.axes[axis].size};
}

// The digits of an element's offset that the axes of an even split choose, major first.
std::vector<std::pair<Cut, Digit>> cut_digits(Digit dim, const Cuts& cuts) {
  std::vector<std::pair<Cut, Digit>> digits;
  int64_t span = dim.span;
  for (const Cut& cut : cuts) {
    if (!cut.is_local()) digits.emplace_back(cut, Digit{span / cut.parts, span});
    span /= cut.parts;
  }
  return digits;
}

// The axes of `matrix` that make up a digit of a position; nothing if none do.
std::optional<AxisSet> axes_making(const DeviceMatrix& matrix, Digit digit) {
  AxisSet axes;
  for (const AxisId axis : all_axes(matrix)) {
    if (matrix.axes[axis].size > 1 && digit.contains(digit_of(matrix, axis))) axes.insert(axis);
  }
  if (group_size(matrix, axes) != digit.span / digit.stride) return std::nullopt;
  return axes;
}

std::optional<Cuts> cuts_on(const DeviceMatrix& matrix, int64_t length, const Cuts& cuts,
                            const DeviceMatrix& new_matrix) {
  Cuts finer;
  bool exact = true;
  for (const Cut& cut : cuts) {
    exact = exact && length % cut.parts == 0;
    length /= cut.parts;
    if (cut.is_local()) {
      finer.push_back(cut);
      continue;
    }
    const std::optional<AxisSet> axes = axes_making(new_matrix, digit_of(matrix, cut.axis));
    if (!axes || (!exact && axes->size() > 1)) return std::nullopt;
    for (const AxisId axis : *axes) finer.push_back(cut_along(new_matrix, axis));
  }
  return finer;
}

std::string name_for(const DeviceMatrix& matrix, Digit digit, const DeviceMatrix& so_far) {
  AxisId axis = 0;
  while (stride_of(matrix, axis) > digit.stride) ++axis;
  if (digit_of(matrix, axis) == digit) return matrix.axes[axis].name;
  for (int part = 0;; ++part) {
    std::string name = fmt::format("{}_{}", matrix.axes[axis].name, part);
    if (!find_axis(matrix, name) && !find_axis(so_far, name)) return name;
  }
}

}  // namespace

bool add_boundaries(Boundaries& boundaries, const Boundaries& more) {
  bool all_fit = true;
  for (const int64_t added : more) {
    const bool fits = std::ranges::all_of(
        boundaries, [&](int64_t known) { return known % added == 0 || added % known == 0; });
    if (fits) boundaries.insert(added);
    all_fit = all_fit && fits;
  }
  return all_fit;
}

Boundaries boundaries_of(const Shape& shape) {
  Boundaries boundaries = {1};
  for (const Digit digit : digits_of(shape)) boundaries.insert(digit.span);
  return boundaries;
}

Boundaries boundaries_of(const DeviceMatrix& matrix, AxisSet axes) {
  Boundaries boundaries = {1, device_count(matrix)};
  for (const AxisId axis : axes) {
    const Digit digit = digit_of(matrix, axis);
    boundaries.insert({digit.stride, digit.span});
  }
  return boundaries;
}

Boundaries boundaries_for_reshape(const DeviceMatrix& matrix, const Shape& shape,
                                  const Layout& layout, const Shape& new_shape) {
  const std::vector<Digit> dims = digits_of(shape);
  Boundaries boundaries;
  for (int dim = 0; dim < count(shape); ++dim) {
    if (!splits_evenly(shape[dim], layout.dims[dim])) continue;
    for (const auto& [cut, digit] : cut_digits(dims[dim], layout.dims[dim])) {
      for (const int64_t edge : boundaries_of(new_shape)) {
        if (!digit.contains({edge, edge})) continue;
        boundaries.insert(stride_of(matrix, cut.axis) * (edge / digit.stride));
      }
    }
  }
  return boundaries;
}

Shape lengths_between(const Boundaries& boundaries) {
  Shape lengths;
  int64_t stride = 1;
  for (const int64_t span : boundaries) {
    if (span > stride) lengths.insert(lengths.begin(), span / stride);
    stride = span;
  }
  return lengths;
}

DeviceMatrix refined_matrix(const DeviceMatrix& matrix, const Boundaries& boundaries) {
  if (boundaries == boundaries_of(matrix, all_axes(matrix))) return matrix;
  DeviceMatrix refined = {.devices = matrix.devices};
  for (const Digit digit : digits_of(lengths_between(boundaries))) {
    refined.axes.push_back({name_for(matrix, digit, refined), digit.span / digit.stride});
  }
  return refined;
}

std::optional<Layout> on_matrix(const DeviceMatrix& matrix, const Shape& shape,
                                const Layout& layout, const DeviceMatrix& new_matrix) {
  Layout moved;
  for (int dim = 0; dim < count(shape); ++dim) {
    std::optional<Cuts> cuts = cuts_on(matrix, shape[dim], layout.dims[dim], new_matrix);
    if (!cuts) return std::nullopt;
    moved.dims.push_back(std::move(*cuts));
  }
  for (const AxisId axis : layout.pending) {
    const std::optional<AxisSet> axes = axes_making(new_matrix, digit_of(matrix, axis));
    if (!axes) return std::nullopt;
    moved.pending |= *axes;
  }
  return moved;
}

std::optional<Layout> in_shape(const Shape& shape, const Layout& layout, const Shape& new_shape) {
  if (shape == new_shape) return layout;
  const std::vector<Digit> dims = digits_of(shape);
  // What no cut has passed yet of each new dimension.
  std::vector<Digit> left = digits_of(new_shape);
  Layout moved = with_pending(whole_layout(count(new_shape)), layout.pending);
  for (int dim = 0; dim < count(shape); ++dim) {
    const Cuts& cuts = layout.dims[dim];
    if (!splits_evenly(shape[dim], cuts)) {
      // Only a dimension that the reshape leaves alone can be uneven.
      const auto same = std::ranges::find(left, dims[dim]) - left.begin();
      if (same == count(left) || !moved.dims[same].empty()) return std::nullopt;
      moved.dims[same] = cuts;
      continue;
    }
    for (const std::pair<Cut, Digit>& entry : cut_digits(dims[dim], cuts)) {
      const auto home =
          std::ranges::find_if(left, [&](Digit rest) { return rest.contains(entry.second); });
      if (home == left.end()) return std::nullopt;
      Cuts& added = moved.dims[home - left.begin()];
      added.insert(added.end(), {{.parts = home->span / entry.second.span}, entry.first});
      home->span = entry.second.stride;
    }
  }
  for (Cuts& cuts : moved.dims) normalize(cuts);
  return moved;
}

}  // namespace shardplan
