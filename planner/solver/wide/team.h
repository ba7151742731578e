// The search for wide models: several searchers side by side, who share what they find.
#pragma once

#include <cstdint>

#include "planner/solver/budget.h"
#include "planner/solver/progress.h"
#include "planner/solver/solve.h"

namespace shardplan::solver {

// Searches until `progress` is settled or the budget is spent, but gives up if `patience` work has
// brought no answer. `model` must come from narrow().
void search_widely(const Model& model, const Options& options, int64_t patience, Progress& progress,
                   Budget& budget);

}  // namespace shardplan::solver
