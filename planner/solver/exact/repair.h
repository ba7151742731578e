// Local search, one variable at a time.
#pragma once

#include "planner/solver/budget.h"
#include "planner/solver/model.h"

namespace shardplan::solver {

// Frees memory where `choices` overfill it, the cheapest bytes first, then takes every change that
// saves cost and fits. The result may still be overfull or forbidden. `model` comes from narrow().
Choices repair(const Model& model, Choices choices, Budget& budget);

}  // namespace shardplan::solver
