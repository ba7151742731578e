// A plan's graph is sized for one micro-batch. If that has a single sample, the batch cannot be
// told from broadcasting, and the graph cannot be planned again without knowing where it was.
#pragma once

#include <span>
#include <vector>

#include "planner/plan/plan.h"

namespace shardplan {

constexpr int kNoBatchDim = -1;

// For each tensor, the dimension that grows with the samples. Empty unless the plan hides that.
// `original` is the graph that the plan was made for.
std::vector<int> hidden_batch_dims(const Plan& plan, const Graph& original);

// A graph that gives the same plans as the original. Throws BadInput if the plan hides its batch
// and `batch_dims` are not those above.
Graph graph_to_plan_again(const Plan& plan, std::span<const int> batch_dims);

}  // namespace shardplan
