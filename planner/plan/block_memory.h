// What one repeat of a segment holds in memory, found by following each buffer through its life.
#pragma once

#include <cstdint>

#include "planner/plan/routing.h"

namespace shardplan {

struct Footprint {
  MemoryBreakdown kept;  // from the end of its forward to the start of its backward
  MemoryBreakdown peak;  // at its fullest moment, with what it keeps
};

struct BlockMemory {
  ByRecompute<Footprint> footprints;
  int64_t gathered_bytes = 0;  // the weights that it fetches while the block beside it runs
};

// Inputs, constants and parameters as they are stored belong to no block.
BlockMemory block_memory(const Pricer& pricer, const Choices& choices, const RoutedBlock& block);

// Selective recomputation runs these again, and keeps none of their scratch.
bool recomputes_selectively(const Rule& rule);

MemoryBreakdown operator+(MemoryBreakdown a, const MemoryBreakdown& b);
MemoryBreakdown operator*(MemoryBreakdown memory, int64_t times);

}  // namespace shardplan
