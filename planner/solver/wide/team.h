// The search for wide models: several searchers side by side, who share what they find.
#pragma once

#include <functional>

#include "planner/solver/budget.h"
#include "planner/solver/progress.h"
#include "planner/solver/solve.h"

namespace shardplan::solver {

// Searches until `progress` is settled or the budget is spent, but gives up if there is no answer
// once `is_patient` says no. `model` must come from narrow().
void search_widely(const Model& model, const Options& options,
                   const std::function<bool()>& is_patient, Progress& progress, Budget& budget);

}  // namespace shardplan::solver
