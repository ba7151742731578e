#include "device_matrix/layout.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/hash.h"
#include "base/text.h"

namespace shardplan {
namespace {

constexpr std::string_view kPendingTail = "/sum=";

// Reads one layout's text, and remembers the axes that it has used.
class LayoutReader {
 public:
  LayoutReader(std::string_view text, const DeviceMatrix& matrix) : text_(text), matrix_(matrix) {}

  Layout read() {
    const size_t tail = std::min(text_.find('/'), text_.size());
    Layout layout;
    for (const std::string_view dim : split_text(text_.substr(0, tail), ',')) {
      layout.dims.push_back(read_cuts(dim));
    }
    if (tail < text_.size()) layout.pending = read_pending(text_.substr(tail));
    return layout;
  }

 private:
  Cuts read_cuts(std::string_view dim) {
    if (dim.empty()) fail("an entry is empty; write _ for a whole dimension");
    Cuts cuts;
    if (dim == "_") return cuts;
    for (const std::string_view word : split_text(dim, '.')) {
      const std::optional<int64_t> parts = parse_integer(word);
      if (parts && *parts < 1) fail(fmt::format("a local factor is {}", *parts));
      cuts.push_back(parts ? Cut{.parts = *parts} : cut_along(matrix_, read_axis(word)));
    }
    if (cuts.back().is_local()) fail("a number must be followed by an axis, as in 3.tp");
    normalize(cuts);
    return cuts;
  }

  AxisSet read_pending(std::string_view tail) {
    if (!tail.starts_with(kPendingTail) || tail == kPendingTail) {
      fail("the tail must be /sum=AXIS, or /sum=AXIS.AXIS for several");
    }
    AxisSet pending;
    for (const std::string_view word : split_text(tail.substr(kPendingTail.size()), '.')) {
      const AxisId axis = read_axis(word);
      if (matrix_.axes[axis].size > 1) pending.insert(axis);
    }
    return pending;
  }

  AxisId read_axis(std::string_view name) {
    const std::optional<AxisId> axis = find_axis(matrix_, name);
    if (!axis) {
      fail(fmt::format("there is no axis {}; {}", in_quotes(name),
                       suggestion(name, axis_names(matrix_, all_axes(matrix_)))));
    }
    if (used_.contains(*axis)) fail(fmt::format("axis {} is used twice", name));
    used_.insert(*axis);
    return *axis;
  }

  [[noreturn]] void fail(std::string_view cause) const {
    refuse("layout {}: {}", in_quotes(text_), cause);
  }

  std::string_view text_;
  const DeviceMatrix& matrix_;
  AxisSet used_;
};

std::string cuts_text(const Cuts& cuts, const DeviceMatrix& matrix) {
  std::string text;
  for (const Cut& cut : cuts) {
    if (!text.empty()) text += '.';
    text += cut.is_local() ? std::to_string(cut.parts) : matrix.axes[cut.axis].name;
  }
  return text.empty() ? "_" : text;
}

}  // namespace

size_t LayoutHash::operator()(const Layout& layout) const {
  uint64_t hash = layout.pending.bits();
  for (const Cuts& cuts : layout.dims) {
    hash = mix(hash, cuts.size());
    for (const Cut& cut : cuts) hash = mix(hash, (cut.parts * kMaxAxes * 2) + cut.axis);
  }
  return hash;
}

Layout whole_layout(int dims) { return {.dims = std::vector<Cuts>(dims)}; }

Cut cut_along(const DeviceMatrix& matrix, AxisId axis) { return {axis, matrix.axes[axis].size}; }

void normalize(Cuts& cuts) {
  size_t kept = 0;
  for (const Cut cut : cuts) {
    if (cut.parts == 1) continue;
    if (cut.is_local() && kept > 0 && cuts[kept - 1].is_local()) {
      cuts[kept - 1].parts = checked_multiply(cuts[kept - 1].parts, cut.parts);
    } else {
      cuts[kept++] = cut;
    }
  }
  if (kept > 0 && cuts[kept - 1].is_local()) --kept;
  cuts.resize(kept);
}

AxisSet split_axes(const Cuts& cuts) {
  AxisSet axes;
  for (const Cut& cut : cuts) {
    if (!cut.is_local()) axes.insert(cut.axis);
  }
  return axes;
}

AxisSet split_axes(const Layout& layout) {
  AxisSet axes;
  for (const Cuts& cuts : layout.dims) axes |= split_axes(cuts);
  return axes;
}

Layout with_pending(Layout layout, AxisSet pending) {
  layout.pending = pending;
  return layout;
}

Layout parse_layout(std::string_view text, const DeviceMatrix& matrix) {
  return LayoutReader(text, matrix).read();
}

std::string to_text(const Layout& layout, const DeviceMatrix& matrix) {
  std::string text;
  for (const Cuts& cuts : layout.dims) {
    if (!text.empty()) text += ',';
    text += cuts_text(cuts, matrix);
  }
  if (!layout.pending.empty()) text.append(kPendingTail).append(to_text(matrix, layout.pending));
  return text;
}

bool applies_to(const Cuts& cuts, int64_t length) {
  bool exact = true;
  for (const Cut& cut : cuts) {
    exact = exact && length % cut.parts == 0;
    if (cut.is_local() && !exact) return false;
    length /= cut.parts;
  }
  return true;
}

void check_layout(const Layout& layout, const Shape& shape, const DeviceMatrix& matrix) {
  if (layout.dims.size() != shape.size()) {
    refuse("layout {} has {} entries, but the shape {} has {} dimensions",
           in_quotes(to_text(layout, matrix)), layout.dims.size(), shape_text(shape), shape.size());
  }
  for (int dim = 0; dim < count(shape); ++dim) {
    if (applies_to(layout.dims[dim], shape[dim])) continue;
    refuse("layout {}: a local factor, and all before it, must divide dimension {} of {} exactly",
           in_quotes(to_text(layout, matrix)), dim, shape_text(shape));
  }
}

}  // namespace shardplan
