// A shortcut: blocks of one lifetime most often lie well on top of each other.
#pragma once

#include <cstdint>
#include <vector>

#include "planner/placement/buffers/blocks.h"
#include "planner/placement/buffers/effort.h"
#include "planner/placement/buffers/stacking.h"

namespace shardplan::buffers {

// The bounding boxes of a part, with those of one lifetime made into one.
struct Glued {
  Region region;
  std::vector<Seat> seats;  // for each block of the part
};

Glued glue(const Region& region);

// Stacks glued boxes. That they cannot fit proves nothing of the part.
class GluedSearch {
 public:
  GluedSearch(const Glued& glued, int64_t capacity, uint64_t seed, Effort& effort)
      : glued_(glued), search_(glued.region, capacity, seed, effort) {}

  Verdict run(int64_t work) { return search_.run(work); }
  Offsets offsets() const;

 private:
  const Glued& glued_;
  StackingSearch search_;
};

}  // namespace shardplan::buffers
