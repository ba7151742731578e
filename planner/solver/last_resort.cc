#include "planner/solver/last_resort.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "base/errors.h"
#include "planner/solver/memory.h"

namespace shardplan::solver {
namespace {

// No assignment's entries, each put through `value_of`, add up to more.
template <typename ValueOf>
Wide highest_total(const Problem& problem, const ValueOf& value_of) {
  const auto highest = [&](const std::vector<Cost>& costs) {
    Cost most = 0;
    for (const Cost cost : costs) most = std::max(most, value_of(cost));
    return most;
  };
  std::vector<Cost> by_table(problem.tables.size());
  std::ranges::transform(problem.tables, by_table.begin(), highest);
  Wide total = 0;
  for (const Node& node : problem.nodes) total += highest(node.costs);
  for (const Edge& edge : problem.edges) total += by_table[edge.table];
  return total;
}

}  // namespace

std::vector<int> leanest_choices(const Problem& problem) {
  std::vector<int> choices;
  choices.reserve(problem.nodes.size());
  for (const Node& node : problem.nodes) {
    const bool counts = problem.usage_limit && node.live.begin < node.live.end;
    choices.push_back(std::ranges::min(std::views::iota(0, count(node.costs)), {}, [&](int option) {
      return std::pair(counts ? node.usages[option] : 0, node.costs[option]);
    }));
  }
  const Peak peak = find_peak(problem, choices);
  if (problem.usage_limit && peak.usage > *problem.usage_limit) {
    throw NoSolution(fmt::format(
        "the memory limit cannot be met: at time {} the leanest strategies use {}, "
        "which is {} more than the usage_limit of {}",
        peak.time, peak.usage, peak.usage - *problem.usage_limit, *problem.usage_limit));
  }
  return choices;
}

Wide Conceded::original_bound(Cost bound) const {
  const Wide unscaled = Wide{bound} << dropped_bits;
  return (unscaled / penalty * kForbidden) + (unscaled % penalty);
}

Conceded concede(const Problem& problem) {
  Conceded conceded{problem};
  const Wide remainders = highest_total(problem, [](Cost cost) { return cost % kForbidden; });
  conceded.penalty = static_cast<Cost>(std::min<Wide>(remainders + 1, kForbidden));
  const auto penalised = [&](Cost cost) {
    return (cost / kForbidden * conceded.penalty) + (cost % kForbidden);
  };
  const Wide highest = highest_total(problem, penalised);
  while (highest >> conceded.dropped_bits >= kForbidden) ++conceded.dropped_bits;

  const auto rewrite = [&](std::vector<Cost>& costs) {
    for (Cost& cost : costs) cost = penalised(cost) >> conceded.dropped_bits;
  };
  for (Node& node : conceded.problem.nodes) rewrite(node.costs);
  std::ranges::for_each(conceded.problem.tables, rewrite);
  return conceded;
}

void appraise(const Problem& problem, Solution& solution) {
  const std::vector<int>& choices = solution.choices;
  solution.cost = solution.forbidden_entries = 0;
  const auto add = [&](Cost entry) {
    solution.cost += entry;
    solution.forbidden_entries += entry >= kForbidden ? 1 : 0;
  };
  for (int node = 0; node < count(choices); ++node) add(problem.nodes[node].costs[choices[node]]);
  for (const auto [from, to, table] : problem.edges) {
    add(problem.tables[table][(choices[from] * count(problem.nodes[to].costs)) + choices[to]]);
  }
  solution.peak_usage = static_cast<int64_t>(
      std::min<Wide>(find_peak(problem, choices).usage, std::numeric_limits<int64_t>::max()));
}

}  // namespace shardplan::solver
