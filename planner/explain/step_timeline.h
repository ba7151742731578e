// One step played turn by turn, with the memory that each pipeline position holds along it.
#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

#include "planner/explain/memory_curve.h"
#include "planner/explain/turn_shapes.h"

namespace shardplan {

constexpr int64_t kMostPlayedTurns = 1 << 25;

// Beyond so many, only the first and the last micro-batches are listed, but always one of each.
constexpr int64_t kMostListedTurns = 1 << 14;

struct TimedTurn {
  Turn turn;
  double begin = 0;
  double end = 0;
};

struct Track {
  std::vector<TimedTurn> turns;
  std::vector<HeldMemory> held;
  double closing_begin = 0;  // of the collectives that end a step, once all positions are ready
  double optimizer_begin = 0;
  double optimizer_end = 0;
};

struct StepTimeline {
  std::vector<StageShapes> shapes;
  std::vector<Track> tracks;  // by position
  double seconds = 0;
  int64_t skipped_micro_batches = 0;
};

// Each turn begins as soon as its device is free and its input has come. Without a pipeline the
// step is as long as the estimate says; with one, the estimate is a formula for this. Throws
// BadInput for more than kMostPlayedTurns.
StepTimeline play_step(const Decisions& decisions, const Ledger& ledger,
                       const std::stop_token& stop = {});

// Whether a micro-batch is among `chosen` of `all` that lie at the two ends, half at each.
inline bool is_at_ends(int64_t micro_batch, int64_t chosen, int64_t all) {
  return micro_batch < ceil_div(chosen, 2) || micro_batch >= all - (chosen / 2);
}

}  // namespace shardplan
