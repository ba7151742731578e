// Seeded problems, and a plain reading of what a problem means that shares nothing with the solver.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "base/arithmetic.h"
#include "planner/solver/problem.h"

namespace shardplan::solver::testing {

__extension__ using Total = __int128;

// The standard distributions differ between libraries; this does not.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int64_t below(int64_t end) { return static_cast<int64_t>(engine_() % end); }
  int between(int low, int high) { return low + static_cast<int>(below(high - low + 1)); }
  bool one_in(int odds) { return below(odds) == 0; }
  std::vector<int64_t> several_below(int size, int64_t end) {
    std::vector<int64_t> values(size);
    for (int64_t& value : values) value = below(end);
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

inline Total cost_of(const Problem& problem, const std::vector<int>& choices) {
  Total cost = 0;
  for (int node = 0; node < count(choices); ++node)
    cost += problem.nodes[node].costs[choices[node]];
  for (const auto& [from, to, table] : problem.edges) {
    cost += problem.tables[table][(choices[from] * count(problem.nodes[to].costs)) + choices[to]];
  }
  return cost;
}

// Times must be small and not negative.
inline Total peak_of(const Problem& problem, const std::vector<int>& choices) {
  std::vector<Total> usage(1);
  for (int index = 0; index < count(choices); ++index) {
    const Node& node = problem.nodes[index];
    if (node.live.end > count(usage)) usage.resize(node.live.end);
    for (int64_t time = node.live.begin; time < node.live.end; ++time) {
      usage[time] += node.usages[choices[index]];
    }
  }
  return std::ranges::max(usage);
}

// The least total over all assignments that fit, allowed or not.
inline std::optional<Total> least_total(const Problem& problem) {
  std::optional<Total> least;
  std::vector<int> choices(problem.nodes.size());
  for (int carry = -1; carry < count(choices);) {
    const Total cost = cost_of(problem, choices);
    if ((!least || cost < *least) &&
        (!problem.usage_limit || peak_of(problem, choices) <= *problem.usage_limit)) {
      least = cost;
    }
    for (carry = 0; carry < count(choices); ++carry) {
      if (++choices[carry] < count(problem.nodes[carry].costs)) break;
      choices[carry] = 0;
    }
  }
  return least;
}

// The least cost; nothing if no assignment is allowed and fits.
inline std::optional<Cost> brute_force(const Problem& problem) {
  const Total least = least_total(problem).value_or(kForbidden);
  return least < kForbidden ? std::optional(static_cast<Cost>(least)) : std::nullopt;
}

}  // namespace shardplan::solver::testing
