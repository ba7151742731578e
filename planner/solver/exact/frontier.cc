#include "planner/solver/exact/frontier.h"

#include <algorithm>
#include <queue>
#include <tuple>
#include <utility>

namespace shardplan::solver {
namespace {

// With a frontier wider than this, few partial assignments agree on it and each is slow to copy.
constexpr int kMostSlotsHeavyFirst = 48;

// By variable: the largest usage that it decides, or that waits for it to be decided.
std::vector<int64_t> usage_at_stake(const Elimination& elimination) {
  std::vector<int64_t> stakes(elimination.tree().order.size());
  for (const Load& load : elimination.model().loads) {
    stakes[load.variable] = std::max(stakes[load.variable], std::ranges::max(load.usages));
  }
  for (const int variable : elimination.tree().order) {
    for (const int other : elimination.prerequisites(variable)) {
      stakes[other] = std::max(stakes[other], stakes[variable]);
    }
  }
  return stakes;
}

// Of the variables that are ready, the most urgent goes first. Ties go depth first, and then to the
// first eliminated: it tends to head the smallest subtree, so the frontier is soon rid of it.
std::vector<int> order_by(const Elimination& elimination, const std::vector<int64_t>& urgency) {
  const std::vector<int>& eliminated = elimination.tree().order;
  const std::vector<int> last_first(eliminated.rbegin(), eliminated.rend());
  const Lists<int> dependants(count(eliminated), [&](const auto& add) {
    for (const int variable : last_first) {
      for (const int other : elimination.prerequisites(variable)) add(other, variable);
    }
  });
  std::priority_queue<std::tuple<int64_t, int, int>> ready;
  int arrivals = 0;
  const auto make_ready = [&](int variable) {
    ready.emplace(urgency[variable], arrivals++, variable);
  };

  std::vector<int> awaited(eliminated.size());
  for (const int variable : last_first) {
    awaited[variable] = count(elimination.prerequisites(variable));
    if (awaited[variable] == 0) make_ready(variable);
  }
  std::vector<int> order;
  order.reserve(eliminated.size());
  while (!ready.empty()) {
    order.push_back(std::get<2>(ready.top()));
    ready.pop();
    for (const int dependant : dependants[order.back()]) {
      if (--awaited[dependant] == 0) make_ready(dependant);
    }
  }
  return order;
}

Frontier frontier_along(const Elimination& elimination, std::vector<int> order) {
  Frontier frontier{.order = std::move(order)};
  const int variables = count(frontier.order);
  std::vector<int> last_user(variables);
  for (const int variable : frontier.order) {
    last_user[variable] = variable;
    for (const int other : elimination.prerequisites(variable)) last_user[other] = variable;
  }
  frontier.leaving = Lists<int>(variables, [&](const auto& add) {
    for (int variable = 0; variable < variables; ++variable) add(last_user[variable], variable);
  });

  frontier.slot_of.resize(variables);
  std::vector<int> vacant;
  for (const int variable : frontier.order) {
    if (vacant.empty()) vacant.push_back(frontier.slots++);
    frontier.slot_of[variable] = vacant.back();
    vacant.pop_back();
    for (const int other : frontier.leaving[variable]) vacant.push_back(frontier.slot_of[other]);
  }
  return frontier;
}

}  // namespace

// Prices treat a large usage as if it could be taken in part, so bounds are weak until it is
// decided. Deciding the heavy variables first is therefore best, unless it scatters the frontier.
Frontier plan_frontier(const Elimination& elimination) {
  Frontier heavy_first =
      frontier_along(elimination, order_by(elimination, usage_at_stake(elimination)));
  if (heavy_first.slots <= kMostSlotsHeavyFirst) return heavy_first;
  const std::vector<int64_t> no_urgency(heavy_first.order.size());
  return frontier_along(elimination, order_by(elimination, no_urgency));
}

}  // namespace shardplan::solver
