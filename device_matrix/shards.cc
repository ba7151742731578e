#include "device_matrix/shards.h"

#include <algorithm>
#include <functional>

namespace shardplan {
namespace {

Range chunk_of(Range piece, int64_t parts, int64_t index) {
  const int64_t chunk = ceil_div(piece.length(), parts);
  return {std::min(piece.begin + (index * chunk), piece.end),
          std::min(piece.begin + ((index + 1) * chunk), piece.end)};
}

}  // namespace

std::vector<Range> held_ranges(int64_t length, const Cuts& cuts, const Coordinates& device) {
  std::vector<Range> pieces = {{0, length}};
  for (const Cut& cut : cuts) {
    std::vector<Range> kept;
    for (const Range piece : pieces) {
      if (!cut.is_local()) {
        kept.push_back(chunk_of(piece, cut.parts, device[cut.axis]));
        continue;
      }
      for (int64_t part = 0; part < cut.parts; ++part) {
        kept.push_back(chunk_of(piece, cut.parts, part));
      }
    }
    pieces = std::move(kept);
  }
  return pieces;
}

Shape shard_shape(const Shape& shape, const Layout& layout, const Coordinates& device) {
  Shape shard;
  for (int dim = 0; dim < count(shape); ++dim) {
    int64_t pieces = 1;
    Range piece = {0, shape[dim]};
    for (const Cut& cut : layout.dims[dim]) {
      if (cut.is_local()) pieces *= cut.parts;
      piece = chunk_of(piece, cut.parts, cut.is_local() ? 0 : device[cut.axis]);
    }
    shard.push_back(pieces * piece.length());
  }
  return shard;
}

int64_t largest_shard_length(int64_t length, const Cuts& cuts) {
  int64_t pieces = 1;
  for (const Cut& cut : cuts) {
    if (cut.is_local()) pieces *= cut.parts;
    length = ceil_div(length, cut.parts);
  }
  return pieces * length;
}

Shape largest_shard_shape(const Shape& shape, const Layout& layout) {
  Shape shard(shape.size());
  for (int dim = 0; dim < count(shape); ++dim) {
    shard[dim] = largest_shard_length(shape[dim], layout.dims[dim]);
  }
  return shard;
}

int64_t largest_shard_elements(const Shape& shape, const Layout& layout) {
  int64_t elements = 1;
  for (int dim = 0; dim < count(shape); ++dim) {
    elements *= largest_shard_length(shape[dim], layout.dims[dim]);
  }
  return elements;
}

bool splits_evenly(int64_t length, const Cuts& cuts) {
  for (const Cut& cut : cuts) {
    if (length % cut.parts != 0) return false;
    length /= cut.parts;
  }
  return true;
}

int64_t parts_of(const Cuts& cuts) {
  int64_t parts = 1;
  for (const Cut& cut : cuts) parts *= cut.parts;
  return parts;
}

bool same_shards(const Cuts& a, const Cuts& b, int64_t length) {
  const auto pattern = [](const Cut& cut) { return std::pair(cut.parts, cut.is_local()); };

  const auto [a_rest, b_rest] = std::ranges::mismatch(a, b, {}, pattern, pattern);
  if (a_rest == a.end() && b_rest == b.end()) return true;
  return parts_of(a) == parts_of(b) && splits_evenly(length, a) &&
         std::none_of(a_rest, a.end(), std::mem_fn(&Cut::is_local)) &&
         std::none_of(b_rest, b.end(), std::mem_fn(&Cut::is_local));
}

}  // namespace shardplan
