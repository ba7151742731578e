// The costs of chosen layouts, block by block, from which any staging is estimated quickly.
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

// What a device holds throughout the step, and the time that the optimizer takes over it.
struct HeldState {
  MemoryBreakdown memory;
  double optimizer_seconds = 0;

  void add(const HeldState& other, int times) {
    memory = memory + (other.memory * times);
    optimizer_seconds += other.optimizer_seconds * times;
  }
};

struct SegmentCost {
  BlockCost first;
  BlockCost later;  // equal to `first` if there is one repeat
  HeldState own;    // the parameters that one repeat alone reads
  // What a device would send to the next stage, if its own ended there.
  int64_t bytes_between_repeats = 0;
  int64_t bytes_after = 0;
};

// A parameter that several blocks read. Every pipeline position with one of them holds it.
struct SharedParameter {
  std::vector<int> segments;
  HeldState state;
  int64_t gradient_bytes = 0;  // in the optimizer's layout
  TensorId tensor = 0;
};

struct Ledger {
  std::vector<SegmentCost> segments;
  std::vector<SharedParameter> shared;
  HeldState loaded;               // inputs and constants
  double collective_seconds = 0;  // per step, outside the blocks
};

Ledger ledger_of(Pricer& pricer, const Choices& choices);

}  // namespace shardplan
