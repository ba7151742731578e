#pragma once

#include "planner/solver/problem.h"
#include "planner/solver/solve.h"

namespace shardplan::solver {

// Throws BadInput, naming the node, edge or option at fault.
void validate(const Problem& problem, const Options& options);

}  // namespace shardplan::solver
