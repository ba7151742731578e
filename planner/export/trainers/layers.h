// A decoder's layers, which are what Megatron and torchtitan cut and recompute by. A plan has
// blocks instead, and a block may hold several layers.
#pragma once

#include <cstdint>
#include <vector>

#include "planner/plan/plan.h"

namespace shardplan {

struct PlannedLayers {
  std::vector<int> in_stage;  // how many. The first also has the embedding, the last the head
  std::vector<Recompute> recompute;  // by layer
  int64_t width = 0;                 // of what passes from one to the next
};

// A layer has one causal attention, and begins at the last place before it that only one activation
// crosses. Throws NoSolution for another kind of model, or if a stage or a recomputation has only a
// part of a layer.
PlannedLayers planned_layers(const Plan& plan);

}  // namespace shardplan
