#pragma once

#include "planner/solver/budget.h"
#include "planner/solver/model.h"
#include "planner/solver/reduce/narrowing.h"

namespace shardplan::solver {

// Drops each option that a kept rival matches in every load, and in cost whatever the neighbours
// choose. `model` must come from narrow(). Stops early rather than take much of the budget.
void drop_dominated_options(const Model& model, const Lists<Arc>& arcs, const Lists<Load>& loads,
                            Narrowing& narrowing, Budget& budget);

}  // namespace shardplan::solver
