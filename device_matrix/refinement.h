// The same ownership of elements, said with finer axes or in another shape.
#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "device_matrix/layout.h"

namespace shardplan {

// The strides at which the digits of a row-major index begin and end. Those of [2, 3, 4] are 1, 4,
// 12 and 24. Each divides the next, and so two sets have a common refinement only if their union
// keeps to that.
using Boundaries = std::set<int64_t>;

// Adds each of `more` that keeps to it. False if some did not.
bool add_boundaries(Boundaries& boundaries, const Boundaries& more);

Boundaries boundaries_of(const Shape& shape);
Boundaries boundaries_of(const DeviceMatrix& matrix, AxisSet axes);

// Where axes must be divided so that none cuts across a dimension of `new_shape`.
Boundaries boundaries_for_reshape(const DeviceMatrix& matrix, const Shape& shape,
                                  const Layout& layout, const Shape& new_shape);

// The lengths of the digits, major first.
Shape lengths_between(const Boundaries& boundaries);

// The same devices along other axes. These keep their names, and the parts of x are x_0, x_1, ...
DeviceMatrix refined_matrix(const DeviceMatrix& matrix, const Boundaries& boundaries);

// On x=4 and x_0=2,x_1=2, `x` is `x_0.x_1`. Nothing if the axes do not line up, or if one that cuts
// unevenly would be divided: 5 over 4 is not 5 over 2 over 2.
std::optional<Layout> on_matrix(const DeviceMatrix& matrix, const Shape& shape,
                                const Layout& layout, const DeviceMatrix& new_matrix);

// On x=2, `_,x` of [3, 8] is `3.x` of [24]. Nothing if no layout gives each device the same
// row-major offsets.
std::optional<Layout> in_shape(const Shape& shape, const Layout& layout, const Shape& new_shape);

}  // namespace shardplan
