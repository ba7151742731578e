// The quick heuristic: each block in turn goes to the lowest place where it fits.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "planner/placement/buffers/blocks.h"
#include "planner/placement/buffers/effort.h"

namespace shardplan::buffers {

enum class Order : uint8_t { kLongest, kLargest, kLargestArea, kEarliest, kLatest };

std::vector<int> blocks_in_order(const Region& region, Order order);

constexpr int64_t kUnplaced = -1;

// Only the fixed blocks are placed.
Offsets fixed_offsets(const Region& region);

// Those, and the blocks whose hints are free.
Offsets hinted_offsets(const Region& region, Effort& effort);

// Places the blocks that `offsets` leaves unplaced. It takes about linear time: once looking for
// holes has cost too much, a block goes above all that it meets.
Offsets first_fit(const Region& region, std::span<const int> order, Offsets offsets,
                  Effort& effort);

// A thorough search looks at every hole for as long as the effort lasts.
enum class Probing : uint8_t { kQuick, kThorough };

struct Fit {
  Offsets offsets;
  bool has_skipped_holes = false;
};

Fit first_fit(const Region& region, std::span<const int> order, Offsets offsets, Probing probing,
              Effort& effort);

}  // namespace shardplan::buffers
