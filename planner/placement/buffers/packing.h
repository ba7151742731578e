// Offsets for one region: the heuristic, and then the searches in turns of growing length.
#pragma once

#include <cstdint>
#include <optional>

#include "planner/placement/buffers/blocks.h"
#include "planner/placement/buffers/effort.h"

namespace shardplan::buffers {

struct Packing {
  Offsets offsets;
  int64_t size = 0;
  int64_t lower_bound = 0;
  int64_t heuristic_size = 0;
};

// Ends once the size is at its bound, or is known to be within the capacity or known not to be, or
// once the effort is over. There is always an answer, though it may be past the capacity.
Packing pack(const Region& region, std::optional<int64_t> capacity, uint64_t seed, Effort& effort);

}  // namespace shardplan::buffers
