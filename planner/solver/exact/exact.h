// The search for narrow models: those whose variables can all be eliminated in small tables.
#pragma once

#include <cstdint>

#include "planner/solver/budget.h"
#include "planner/solver/progress.h"

namespace shardplan::solver {

// Does nothing if the model is not narrow. `model` must come from narrow().
void search_exactly(const Model& model, int64_t table_limit, Progress& progress, Budget& budget);

}  // namespace shardplan::solver
