// Which elements of a tensor each device holds.
#pragma once

#include <cstdint>
#include <vector>

#include "device_matrix/layout.h"

namespace shardplan {

// Half open.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t length() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

// The indices of a dimension that a device holds, in the order in which it stores them. There is
// one range unless a cut is local: `3.tp` of 12, at tp=1 of 2, is [2,4) [6,8) [10,12).
std::vector<Range> held_ranges(int64_t length, const Cuts& cuts, const Coordinates& device);

Shape shard_shape(const Shape& shape, const Layout& layout, const Coordinates& device);

// The first device's shard, which no other exceeds. Time and memory follow from it.
int64_t largest_shard_length(int64_t length, const Cuts& cuts);
Shape largest_shard_shape(const Shape& shape, const Layout& layout);
int64_t largest_shard_elements(const Shape& shape, const Layout& layout);

// Whether every device holds equally many indices.
bool splits_evenly(int64_t length, const Cuts& cuts);

// How many pieces the cuts make in all.
int64_t parts_of(const Cuts& cuts);

// Whether two lists of cuts make the same shards, whichever devices get them.
bool same_shards(const Cuts& a, const Cuts& b, int64_t length);

}  // namespace shardplan
