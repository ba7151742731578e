// For a problem in which nothing that is allowed fits: the same problem with nothing forbidden.
#pragma once

#include <vector>

#include "planner/solver/problem.h"
#include "planner/solver/solve.h"

namespace shardplan::solver {

// Each node's leanest option, the cheapest on a tie. If these do not fit, nothing does, and
// NoSolution says when and by how much.
std::vector<int> leanest_choices(const Problem& problem);

// An entry of q * kForbidden + r becomes q * penalty + r, where the penalty exceeds any sum of
// remainders if it can. That keeps the order of all totals. If totals are then still too large,
// entries lose their lowest bits, and bounds are that much weaker.
struct Conceded {
  Problem problem;
  Cost penalty = 0;
  int dropped_bits = 0;

  // A bound on the original problem, given one on this.
  Wide original_bound(Cost bound) const;
};

Conceded concede(const Problem& problem);

// Sets the solution's cost, peak usage and forbidden entries from its choices.
void appraise(const Problem& problem, Solution& solution);

}  // namespace shardplan::solver
