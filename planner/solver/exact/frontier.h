// The order in which branching decides variables, and what it must remember on the way.
//
// The frontier is the decided variables on which an undecided one's bucket depends. Two partial
// assignments that agree on it have the same ways to go on, at the same costs.
#pragma once

#include <vector>

#include "planner/solver/exact/elimination.h"
#include "planner/solver/lists.h"

namespace shardplan::solver {

struct Frontier {
  // Each variable comes after its prerequisites.
  std::vector<int> order;
  // By variable: where its option is kept while it is in the frontier. Slots are reused.
  std::vector<int> slot_of;
  int slots = 0;
  // By variable: those that leave the frontier once it is decided, which may include itself.
  Lists<int> leaving;
};

Frontier plan_frontier(const Elimination& elimination);

}  // namespace shardplan::solver
