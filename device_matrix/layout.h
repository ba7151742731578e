// How a tensor is spread over a device matrix, and the text form that flags, plans and tests share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/arithmetic.h"
#include "device_matrix/device_matrix.h"

namespace shardplan {

// Divides every piece of a dimension that a device holds so far into `parts`. Along an axis the
// parts are ceiling chunks, and the device keeps the one at its coordinate: 5 over 4 is 2, 2, 1, 0.
// A local cut makes equal parts and keeps them all, so that later cuts apply to each.
struct Cut {
  static constexpr AxisId kLocal = -1;

  AxisId axis = kLocal;
  int64_t parts = 1;

  bool is_local() const { return axis == kLocal; }
  bool operator==(const Cut&) const = default;
};

// The cuts of one dimension, major first. Empty means whole.
using Cuts = std::vector<Cut>;

// Devices that differ only along axes that the layout does not name hold copies.
struct Layout {
  std::vector<Cuts> dims;
  AxisSet pending;  // the tensor is the sum of what the devices along these axes hold
  bool operator==(const Layout&) const = default;
};

struct LayoutHash {
  size_t operator()(const Layout& layout) const;
};

Layout whole_layout(int dims);
Cut cut_along(const DeviceMatrix& matrix, AxisId axis);

// Equal ownership gets equal cuts: no cut of one part, and no local cut last or beside another.
void normalize(Cuts& cuts);

// The axes that cut a dimension, or any dimension.
AxisSet split_axes(const Cuts& cuts);
AxisSet split_axes(const Layout& layout);

Layout with_pending(Layout layout, AxisSet pending);

// One entry per dimension, with commas between: `_` is whole, `tp` is split over that axis, `dp.tp`
// over two, major first, and `3.tp` splits each of three equal parts. A tail `/sum=dp.tp` marks a
// pending sum. A scalar's layout is just the tail, or empty. Axes of size 1 are dropped.
Layout parse_layout(std::string_view text, const DeviceMatrix& matrix);
std::string to_text(const Layout& layout, const DeviceMatrix& matrix);

// Whether all that precedes each local cut divides the length exactly, as a local cut needs.
bool applies_to(const Cuts& cuts, int64_t length);

// Throws BadInput unless the layout has the shape's dimensions and its cuts apply to them.
void check_layout(const Layout& layout, const Shape& shape, const DeviceMatrix& matrix);

}  // namespace shardplan
