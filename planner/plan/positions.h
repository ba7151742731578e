// What the devices at one position along the pipeline axis run, hold and send. An estimate adds
// these up, and an explanation lists them.
#pragma once

#include <span>
#include <vector>

#include "planner/cost/schedule.h"
#include "planner/plan/ledger.h"
#include "planner/plan/staging.h"

namespace shardplan {

// Consecutive blocks of a stage that cost the same.
struct BlockRun {
  int segment = 0;
  bool later = false;  // they are not their segment's first repeat
  Recompute recompute = Recompute::kNone;
  int repeats = 1;
  const BlockCost* cost = nullptr;
  int64_t prefetched_bytes = 0;  // the weights gathered for the block before each
};

// Calls visit(run) for each, in order.
template <typename Visit>
void for_each_run(const Ledger& ledger, std::span<const Stretch> stage, Visit visit) {
  int64_t gathered_before = 0;
  for (const Stretch& stretch : stage) {
    const SegmentCost& costs = ledger.segments[stretch.segment];
    int done = 0;
    for (const int end : {stretch.first == 0 ? 1 : 0, stretch.full,
                          stretch.full + stretch.selective, stretch.repeats}) {
      if (end <= done) continue;
      const bool later = stretch.first + done > 0;
      const BlockCost& cost = later ? costs.later : costs.first;
      visit(BlockRun{stretch.segment, later, stretch.recompute_of(done), end - done, &cost,
                     end - done > 1 ? cost.memory.gathered_bytes : gathered_before});
      gathered_before = cost.memory.gathered_bytes;
      done = end;
    }
  }
}

// What one micro-batch holds in the run's blocks, at the fullest moment of one of them.
MemoryBreakdown peak_in(const BlockRun& run, int repeat);

TimedBlock timed_block(const BlockRun& run);

// Of one micro-batch.
Footprint stage_footprint(const Ledger& ledger, std::span<const Stretch> stage);

Schedule schedule_of(const Setting& setting, const Staging& staging);

HeldState state_at(const Ledger& ledger, const Staging& staging, int64_t position, int64_t pp);

// Each device of one position sends to its twin at another.
struct Send {
  int64_t bytes = 0;
  bool between_nodes = false;
  double seconds = 0;
};

// Values cross one way while gradients cross the other, and the stages on both sides wait. It is
// empty before the first stage and after the last.
Send crossing_after(const Setting& setting, const Ledger& ledger, const Staging& staging,
                    int64_t stage);

// Once a step, a parameter's gradient goes to another position that holds it too.
struct Tie {
  TensorId parameter = 0;
  Send send;
};

std::vector<Tie> ties_at(const Setting& setting, const Ledger& ledger, const Staging& staging,
                         int64_t position);

}  // namespace shardplan
