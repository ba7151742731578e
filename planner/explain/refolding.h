// Folding a plan's graph as its blocks say that it was folded.
#pragma once

#include <stop_token>
#include <vector>

#include "planner/graph/fold.h"
#include "planner/plan/plan.h"
#include "planner/plan/staging.h"

namespace shardplan {

struct Refolding {
  Folding folding;
  Staging staging;
  std::vector<std::vector<const Block*>> blocks;  // by segment, then repeat; the plan's own
};

// The plan must be valid. Throws BadInput if blocks that it calls repeats differ, or recompute in
// an order that no Stretch describes: the validator accepts such edits, but they have no price.
Refolding refold(const Plan& plan, const std::stop_token& stop = {});

}  // namespace shardplan
