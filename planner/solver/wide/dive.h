// Rounds a relaxation by fixing the weightiest undecided variables a few at a time, while messages
// and prices settle in between. Rounding all at once would mix symmetric answers, such as two that
// differ by swapping mesh axes, and pay for every seam.
#pragma once

#include <vector>

#include "planner/solver/wide/root.h"

namespace shardplan::solver {

struct Dive {
  Choices choices;  // may not fit
  // The same decisions at higher and lower prices: the cheapest ways to free or spend memory.
  std::vector<Choices> variants;
};

// `noise` is how many doublings of chance enter each decision.
Dive dive(Relaxer relaxer, const Root& root, double noise, Random& random, Budget& budget);

}  // namespace shardplan::solver
