// Memory repair: simulated annealing over the library's moves. It starts by trading memory freely
// at about its price, and ends with overflow dear and spare room worthless, so that the walk fits
// with little room to spare.
#pragma once

#include "planner/solver/progress.h"
#include "planner/solver/wide/moves.h"
#include "planner/solver/wide/random.h"

namespace shardplan::solver {

struct Annealing {
  double temperature = 0;  // at the start, in units of cost
  int sweeps = 0;
};

// The moves must be freshly rated. True if the walk ends fitting, in which case it was submitted.
bool anneal(Walk& walk, Moves& moves, const Annealing& annealing, Random& random,
            Progress& progress);

}  // namespace shardplan::solver
