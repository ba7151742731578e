// What happens inside the turns of a pipeline schedule, cut from the cost model's two streams.
#pragma once

#include <vector>

#include "planner/cost/schedule.h"
#include "planner/explain/decisions.h"
#include "planner/plan/ledger.h"

namespace shardplan {

// What a stream does for one block of the plan. Times count from the turn's beginning.
struct TurnPiece {
  StreamSpan::Kind kind = StreamSpan::Kind::kWork;
  int stage = 0;
  int block = 0;  // within the stage
  bool is_forward = true;
  double begin = 0;
  double end = 0;
};

// Waits for parameters' traffic at either end are not part of a turn: they need no other stage, and
// hold none up.
struct TurnShape {
  double lead = 0;
  double seconds = 0;  // the crossing included
  double crossing = 0;
  double trail = 0;
  std::vector<TurnPiece> work;
  std::vector<TurnPiece> traffic;  // it may serve the blocks of the turn before or after
};

struct StageShapes {
  TurnShape first_forward;  // it gathers the weights that the optimizer has updated
  TurnShape forward;
  TurnShape backward;
  TurnShape last_backward;  // it syncs the gradients

  const TurnShape& of(const Turn& turn, int64_t micro_batches) const {
    if (turn.is_forward) return turn.micro_batch == 0 ? first_forward : forward;
    return turn.micro_batch + 1 == micro_batches ? last_backward : backward;
  }
};

// By stage. The turns of a position take what the estimate gives it, but for the bubble and for
// what follows the last backward.
std::vector<StageShapes> turn_shapes(const Decisions& decisions, const Ledger& ledger);

}  // namespace shardplan
