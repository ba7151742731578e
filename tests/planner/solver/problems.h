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

// The least cost over all assignments; nothing if none is allowed and fits.
inline std::optional<Cost> brute_force(const Problem& problem) {
  Total least = kForbidden;
  std::vector<int> choices(problem.nodes.size());
  for (int carry = -1; carry < count(choices);) {
    const Total cost = cost_of(problem, choices);
    if (cost < least &&
        (!problem.usage_limit || peak_of(problem, choices) <= *problem.usage_limit)) {
      least = cost;
    }
    for (carry = 0; carry < count(choices); ++carry) {
      if (++choices[carry] < count(problem.nodes[carry].costs)) break;
      choices[carry] = 0;
    }
  }
  return least < kForbidden ? std::optional(static_cast<Cost>(least)) : std::nullopt;
}

}  // namespace shardplan::solver::testing
