// Solves the relaxation by stepping it while the temperature falls.
#pragma once

#include <vector>

#include "planner/solver/wide/random.h"
#include "planner/solver/wide/relaxer.h"

namespace shardplan::solver {

struct Cooling {
  int steps = 0;
  Range temperature;
  Range price_rate;
  double momentum = 0;
};

struct Cooled {
  Cost bound = 0;           // proven
  std::vector<float> odds;  // flat; averaged over the last steps, as prices swing about their best
};

// Ends early, with no odds to speak of, once it proves that nothing costs less than `cutoff`.
Cooled cool(Relaxer& relaxer, const Cooling& cooling, Cost cutoff, Budget& budget);

}  // namespace shardplan::solver
