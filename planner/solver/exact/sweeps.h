// Branch and bound, breadth first, in sweeps of growing width.
//
// A sweep decides one variable at a time for a set of partial assignments. Each relaxation's
// messages bound what the undecided variables will add, at the cost of a few table reads. A partial
// assignment is dropped if its bound reaches the cutoff, or if another with the same frontier is no
// dearer and no fuller. If more remain than the sweep is wide, those with the lowest bounds stay.
// So a narrow sweep finds a good answer quickly, and one that is wide enough is a proof.
#pragma once

#include <span>

#include "planner/solver/budget.h"
#include "planner/solver/exact/elimination.h"
#include "planner/solver/progress.h"

namespace shardplan::solver {

// Sweeps until `progress` is settled, the budget is spent, or a sweep would take too much memory.
// In the first of `relaxations` memory must be free.
void sweep_until_proven(const Elimination& elimination, std::span<const Relaxation> relaxations,
                        Progress& progress, Budget& budget);

}  // namespace shardplan::solver
