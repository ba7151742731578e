// Merges each variable whose choice follows from a neighbour's into that neighbour.
#pragma once

#include "planner/solver/model.h"
#include "planner/solver/reduce/narrowing.h"
#include "planner/solver/solve.h"

namespace shardplan::solver {

// Does the merges that `reductions` ask for: one to one, many to one, and of leaves.
// `loads` is not needed for one to one alone.
void merge_followers(const Model& model, const Lists<Arc>& arcs, const Lists<Load>& loads,
                     const Reductions& reductions, Narrowing& narrowing);

}  // namespace shardplan::solver
