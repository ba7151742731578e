// The exact search for a large part, in which few blocks are hard to place.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "planner/placement/buffers/blocks.h"
#include "planner/placement/buffers/effort.h"
#include "planner/placement/buffers/stacking.h"

namespace shardplan::buffers {

// Stacks only a core: at first the blocks that live at the peak. The heuristic places the others
// around it, and any that end past the capacity join the core for the next round. If the core's
// bounding boxes cannot fit, neither can all.
class CoreSearch {
 public:
  // It adds to `is_in_core`, which searches for other capacities may share.
  CoreSearch(const Region& region, std::vector<bool>& is_in_core, int64_t capacity, uint64_t seed,
             Effort& effort);

  // Goes on for about so much work. Not to be called again after a verdict.
  Verdict run(int64_t work);

  // The smallest layout of any round, even if it is past the capacity. Empty before the first.
  const Offsets& offsets() const { return best_; }

 private:
  void begin_round();
  bool complete(const Offsets& of_core);

  const Region& region_;
  std::vector<bool>& is_in_core_;
  int64_t capacity_;
  uint64_t seed_;
  Effort& effort_;
  std::vector<int> order_;
  Part core_;
  std::optional<StackingSearch> search_;
  int64_t credit_ = 0;
  Offsets best_;
};

}  // namespace shardplan::buffers
