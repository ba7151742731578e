// Seeded problems too large for brute force.
#pragma once

#include "planner/solver/solve.h"
#include "tests/planner/solver/problems.h"
#include "tests/support/catch.h"

namespace shardplan::solver::testing {

constexpr int kChainOptions = 4;
constexpr int64_t kChainRange = 1000;

// Every third node also has an edge up to `reach` nodes back. All are live at the end.
inline Problem chain_with_skips(int nodes, int reach) {
  Dice dice(nodes);
  Problem problem;
  const auto join = [&](int from, int to) {
    add_edge(problem, from, to, dice.several_below(kChainOptions * kChainOptions, kChainRange));
  };
  for (int node = 0; node < nodes; ++node) {
    problem.nodes.push_back({dice.several_below(kChainOptions, kChainRange),
                             dice.several_below(kChainOptions, kChainRange),
                             {node % 4, 4}});
    if (node > 0) join(node - 1, node);
    if (node >= reach && node % 3 == 0) join(node - dice.between(2, reach), node);
  }
  return problem;
}

inline void require_answer_within(double gap, const Problem& problem, const Solution& solution) {
  REQUIRE(solution.choices.size() == problem.nodes.size());
  REQUIRE((cost_of(problem, solution.choices) == solution.cost));
  REQUIRE((peak_of(problem, solution.choices) == solution.peak_usage));
  REQUIRE(solution.peak_usage <= problem.usage_limit.value_or(solution.peak_usage));
  REQUIRE(solution.lower_bound <= solution.cost);
  REQUIRE(static_cast<double>(solution.cost) <=
          static_cast<double>(solution.lower_bound) * (1 + gap));
}

}  // namespace shardplan::solver::testing
