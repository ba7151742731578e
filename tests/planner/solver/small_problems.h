// Seeded problems of every kind, small enough for brute force.
#pragma once

#include <array>
#include <limits>

#include "tests/planner/solver/problems.h"
#include "tests/support/catch.h"

namespace shardplan::solver::testing {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

// From many ties, through realistic sizes, to sums that overflow.
constexpr std::array<int64_t, 4> kCostRanges = {3, 100, 100'000'000'000'000, kForbidden / 5};
constexpr std::array<int64_t, 4> kUsageRanges = {4, 100, 10'000'000'000'000, kLargest};

inline void forbid_some(Dice& dice, int odds, std::vector<Cost>& costs) {
  for (Cost& cost : costs) {
    if (dice.one_in(odds)) cost = dice.one_in(2) ? kForbidden : kLargest;
  }
}

// Any two nodes, even one twice. Some tables allow one column per row, some most, some all; and
// some are a cost per row plus a cost per column.
inline void add_small_edge(Dice& dice, Problem& problem, int64_t cost_range) {
  const std::vector<Node>& nodes = problem.nodes;
  const Edge edge{dice.between(0, count(nodes) - 1), dice.between(0, count(nodes) - 1)};
  const int rows = count(nodes[edge.from].costs);
  const int columns = count(nodes[edge.to].costs);
  std::vector<Cost> costs = dice.several_below(rows * columns, cost_range);
  if (edge.from != edge.to && dice.one_in(6)) {
    const int shift = dice.between(0, columns - 1);
    for (int at = 0; at < rows * columns; ++at) {
      if (at % columns != ((at / columns) + shift) % columns) costs[at] = kForbidden;
    }
  } else if (dice.one_in(3)) {
    forbid_some(dice, 5, costs);
  } else if (dice.one_in(5)) {
    const std::vector<Cost> parts = dice.several_below(rows + columns, cost_range / 2);
    for (int at = 0; at < rows * columns; ++at)
      costs[at] = parts[at / columns] + parts[rows + (at % columns)];
  }
  add_edge(problem, edge.from, edge.to, costs);
}

inline Problem small_problem(uint64_t seed) {
  Dice dice(seed);
  const int64_t cost_range = kCostRanges.at(dice.below(4));
  const int64_t usage_range = kUsageRanges.at(dice.below(4));
  const bool one_peak = dice.one_in(2);
  Problem problem;
  std::vector<int> some_choices;
  for (int left = dice.between(1, 8); left > 0; --left) {
    const int options = dice.one_in(8) ? 1 : dice.between(2, 4);
    const int begin = dice.between(0, 5);
    Node node{dice.several_below(options, cost_range),
              dice.several_below(options, usage_range),
              {begin, one_peak ? 6 : begin + dice.between(0, 4)}};
    forbid_some(dice, 15, node.costs);
    problem.nodes.push_back(node);
    some_choices.push_back(dice.between(0, options - 1));
  }
  for (int left = dice.between(0, 2 * count(problem.nodes)); left > 0; --left) {
    add_small_edge(dice, problem, cost_range);
  }
  if (!dice.one_in(5)) {
    const Total limit = peak_of(problem, some_choices) - dice.below(2);
    problem.usage_limit = static_cast<int64_t>(std::clamp<Total>(limit, 0, kLargest));
  }
  return problem;
}

struct Solved {
  Problem problem;
  std::optional<Cost> least;
};

// Calls check(problem, least cost) on each seeded problem.
template <typename Check>
void on_small_problems(const Check& check) {
  static const std::vector<Solved> all = [] {
    std::vector<Solved> solved(1000);
    for (int seed = 0; seed < count(solved); ++seed) {
      solved[seed].problem = small_problem(seed);
      solved[seed].least = brute_force(solved[seed].problem);
    }
    return solved;
  }();
  for (int seed = 0; seed < count(all); ++seed) {
    CAPTURE(seed);
    check(all[seed].problem, all[seed].least);
  }
}

}  // namespace shardplan::solver::testing
