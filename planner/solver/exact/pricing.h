// The search for the memory prices that give the highest bound.
#pragma once

#include <vector>

#include "planner/solver/budget.h"
#include "planner/solver/exact/elimination.h"
#include "planner/solver/progress.h"

namespace shardplan::solver {

// Relaxes the model at a series of prices, and reports each answer and bound to `progress`.
// Returns the relaxations worth branching with; the first is the one in which memory is free.
std::vector<Relaxation> search_prices(const Elimination& elimination, Progress& progress,
                                      Budget& budget);

}  // namespace shardplan::solver
