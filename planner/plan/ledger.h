// The costs of chosen layouts, block by block, from which any recomputation is estimated quickly.
#pragma once

#include <cstdint>
#include <vector>

#include "planner/cost/timeline.h"
#include "planner/plan/block_memory.h"

namespace shardplan {

// For one repeat and one micro-batch.
struct BlockCost {
  PassSeconds kernels;
  PassSeconds collectives;    // that compute waits for
  ByRecompute<double> again;  // the seconds that recomputation adds
  BackgroundTraffic traffic;
  BlockMemory memory;
};

struct SegmentCost {
  BlockCost first;
  BlockCost later;  // equal to `first` if there is one repeat
};

struct Ledger {
  std::vector<SegmentCost> segments;
  MemoryBreakdown resident;       // throughout the step
  double optimizer_seconds = 0;   // per step
  double collective_seconds = 0;  // per step, outside the blocks
};

Ledger ledger_of(Pricer& pricer, const Choices& choices);

MemoryBreakdown peak_memory(const Setting& setting, const Ledger& ledger,
                            const Recomputation& recomputation);

Estimate estimate_of(const Setting& setting, const Ledger& ledger,
                     const Recomputation& recomputation);

}  // namespace shardplan
