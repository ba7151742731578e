// A training step on two streams: one computes, and one carries the parameters' traffic.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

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

// What a stream does for one pass over one block.
struct StreamSpan {
  enum class Kind : uint8_t { kFetch, kWork, kFlush };

  Kind kind = Kind::kWork;
  int visit = 0;  // counts the blocks' forwards from 0, and goes on through their backwards
  double begin = 0;
  double end = 0;
};

// One micro-batch as run_timeline() plays it, before hidden traffic slows the compute beside it.
// Each stream's spans are in order.
std::vector<StreamSpan> stream_spans(std::span<const TimedBlock> blocks, bool first, bool last);

}  // namespace shardplan
