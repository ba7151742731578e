#include "planner/verify/simulator/kernels/array.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan::numeric {
namespace {

// Walks a shape in row-major order. `term(dim, index)` is what an index adds to the offset.
template <typename Term>
Indices walk(const Shape& shape, Term term) {
  Indices offsets(product(shape), 0);
  if (offsets.empty()) return offsets;
  int64_t done = 1;
  for (int dim = count(shape) - 1; dim >= 0; --dim) {
    for (int64_t index = shape[dim] - 1; index >= 0; --index) {
      const int64_t added = term(dim, index);
      for (int64_t inner = 0; inner < done; ++inner) {
        const bool outside = added == kOutside || offsets[inner] == kOutside;
        offsets[(index * done) + inner] = outside ? kOutside : offsets[inner] + added;
      }
    }
    done *= shape[dim];
  }
  return offsets;
}

Indices strides_of(const Shape& shape) {
  Indices strides(shape.size(), 1);
  for (int dim = count(shape) - 1; dim > 0; --dim) strides[dim - 1] = strides[dim] * shape[dim];
  return strides;
}

Array picked(const Array& array, const Indices& offsets, Shape shape, double outside = 0) {
  Array part = {std::move(shape), std::vector<double>(offsets.size())};
  std::ranges::transform(offsets, part.values.begin(), [&](int64_t offset) {
    return offset == kOutside ? outside : array.values[offset];
  });
  return part;
}

// For each element of `full`, the element of `small` that is broadcast to it.
Indices broadcast_offsets(const Shape& small, const Shape& full) {
  const int skipped = count(full) - count(small);
  const Indices strides = strides_of(small);
  Indices steps(full.size(), 0);
  for (int dim = 0; dim < count(small); ++dim) {
    if (skipped < 0 || (small[dim] != 1 && small[dim] != full[skipped + dim])) {
      refuse("{} does not broadcast to {}", shape_text(small), shape_text(full));
    }
    if (small[dim] != 1) steps[skipped + dim] = strides[dim];
  }
  return walk(full, [&](int dim, int64_t index) { return index * steps[dim]; });
}

Region region_along(const Shape& shape, int dim, Indices indices) {
  Region region = whole_region(shape);
  region[dim] = std::move(indices);
  return region;
}

}  // namespace

Indices indices_below(int64_t length) {
  Indices indices(length);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

Region whole_region(const Shape& shape) {
  Region region(shape.size());
  std::ranges::transform(shape, region.begin(), indices_below);
  return region;
}

Shape region_shape(const Region& region) {
  Shape shape(region.size());
  std::ranges::transform(region, shape.begin(), count<Indices>);
  return shape;
}

Indices offsets_of(const Region& region, const Shape& shape) {
  if (region.size() != shape.size()) {
    refuse("{} is no part of {}", shape_text(region_shape(region)), shape_text(shape));
  }
  const Indices strides = strides_of(shape);
  return walk(region_shape(region), [&](int dim, int64_t place) {
    const int64_t index = region[dim][place];
    return index < 0 || index >= shape[dim] ? kOutside : index * strides[dim];
  });
}

Array filled(Shape shape, double value) {
  std::vector<double> values(product(shape), value);
  return {std::move(shape), std::move(values)};
}

Array scalar(double value) { return filled({}, value); }

void expect_shape(const Array& array, const Shape& shape) {
  if (array.shape == shape) return;
  refuse("a device has {} where it should have {}", shape_text(array.shape), shape_text(shape));
}

Array reshaped(Array array, Shape shape) {
  if (product(shape) != count(array.values)) {
    refuse("{} cannot be viewed as {}", shape_text(array.shape), shape_text(shape));
  }
  array.shape = std::move(shape);
  return array;
}

Array transposed(const Array& array, const Indices& order) {
  const Indices strides = strides_of(array.shape);
  Shape shape(order.size());
  std::ranges::transform(order, shape.begin(), [&](int64_t dim) { return array.shape[dim]; });
  const auto term = [&](int dim, int64_t index) { return index * strides[order[dim]]; };
  return picked(array, walk(shape, term), shape);
}

Indices inverse_of(const Indices& order) {
  Indices inverse(order.size());
  for (int dim = 0; dim < count(order); ++dim) inverse[order[dim]] = dim;
  return inverse;
}

Array take(const Array& array, const Region& region, double outside) {
  return picked(array, offsets_of(region, array.shape), region_shape(region), outside);
}

Array take_along(const Array& array, int dim, Indices indices, double outside) {
  return take(array, region_along(array.shape, dim, std::move(indices)), outside);
}

void add_into(Array& array, const Region& region, const Array& part) {
  expect_shape(part, region_shape(region));
  const Indices offsets = offsets_of(region, array.shape);
  for (int place = 0; place < count(offsets); ++place) {
    if (offsets[place] != kOutside) array.values[offsets[place]] += part.values[place];
  }
}

void add_along(Array& array, int dim, Indices indices, const Array& part) {
  add_into(array, region_along(array.shape, dim, std::move(indices)), part);
}

Array broadcast_to(Array array, const Shape& shape) {
  if (array.shape == shape) return array;
  return picked(array, broadcast_offsets(array.shape, shape), shape);
}

Array sum_to(Array array, const Shape& shape) {
  if (array.shape == shape) return array;
  Array sums = filled(shape);
  const Indices offsets = broadcast_offsets(shape, array.shape);
  for (int place = 0; place < count(offsets); ++place) {
    sums.values[offsets[place]] += array.values[place];
  }
  return sums;
}

Array max_to(const Array& array, const Shape& shape) {
  Array maxima = filled(shape, std::numeric_limits<double>::lowest());
  const Indices offsets = broadcast_offsets(shape, array.shape);
  for (int place = 0; place < count(offsets); ++place) {
    double& largest = maxima.values[offsets[place]];
    largest = std::max(largest, array.values[place]);
  }
  return maxima;
}

Shape collapsed(Shape shape, int dim) {
  shape[dim] = 1;
  return shape;
}

}  // namespace shardplan::numeric
