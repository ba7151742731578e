// Exact reductions: a smaller model with the same least cost.
#pragma once

#include <optional>
#include <vector>

#include "planner/solver/budget.h"
#include "planner/solver/model.h"
#include "planner/solver/reduce/narrowing.h"
#include "planner/solver/solve.h"

namespace shardplan::solver {

struct Reduced {
  Model model;                   // as narrow() leaves it, and with no room overfull
  std::vector<Narrowing> steps;  // from the problem to the model
};

// Nothing if the reductions prove that the problem has no answer.
std::optional<Reduced> reduce(const Problem& problem, const Reductions& reductions, Budget& budget);

// The problem's choices, given the reduced model's.
Choices restore(const Reduced& reduced, Choices choices);

}  // namespace shardplan::solver
