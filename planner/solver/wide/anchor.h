// Keeps a dive near choices that are already good, by fixing part of them before it starts.
#pragma once

#include "planner/solver/wide/root.h"

namespace shardplan::solver {

// Fixes a scattering of `choices`, or all but one neighbourhood, or all but one stretch of the
// program.
void anchor(Relaxer& relaxer, const Root& root, const Choices& choices, Random& random);

}  // namespace shardplan::solver
