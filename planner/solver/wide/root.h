// The relaxation of the whole model, and what the searches learn from it.
#pragma once

#include <vector>

#include "planner/solver/wide/cooling.h"

namespace shardplan::solver {

struct Root {
  Cost bound = 0;
  Dual dual;
  std::vector<float> beliefs;      // flat
  std::vector<float> odds;         // flat
  std::vector<double> importance;  // by variable: the cost and the priced memory that hang on it
  std::vector<double> chances;     // by variable, as a running sum
};

Root relax_root(const Network& network, Dual start, const Cooling& cooling, Budget& budget);

// At random, leaning toward the important.
int pick_variable(const Root& root, Random& random);

}  // namespace shardplan::solver
