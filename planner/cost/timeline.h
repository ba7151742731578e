// A training step on two streams: one computes, and one carries the parameters' traffic.
#pragma once

#include <cstdint>
#include <span>

namespace shardplan {

// Seconds, for one micro-batch and one repeat.
struct BackgroundTraffic {
  double gather = 0;    // before forward; issued as the block before starts
  double regather = 0;  // likewise before backward
  double reduce = 0;    // after backward
  double sync = 0;      // after backward, in the last micro-batch only
  double update = 0;    // before forward, in the first micro-batch only
};

struct TimedBlock {
  int repeats = 1;
  double forward = 0;  // on the compute stream, with the collectives that it waits for
  double backward = 0;
  BackgroundTraffic traffic;
};

struct Timeline {
  double busy = 0;     // the compute stream's own work
  double exposed = 0;  // what the traffic adds to that
  double hidden = 0;   // the rest of the traffic
};

// `overlap` is RuntimeTraits::overlap. One micro-batch ends before the next begins.
Timeline run_timeline(std::span<const TimedBlock> blocks, int64_t micro_batches, double overlap);

}  // namespace shardplan
