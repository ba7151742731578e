#include "planner/solver/frontier.h"

namespace shardplan::solver {
namespace {

// Calls visit(other) for each variable in the messages of `variable`, perhaps more than once.
template <typename Visit>
void for_each_prerequisite(const Elimination& elimination, int variable, const Visit& visit) {
  for (const Bucket& bucket : elimination.buckets_of(variable)) {
    for (const int other : elimination.tree().scope(bucket.message)) visit(other);
  }
}

// Of the variables that become ready together, the first eliminated goes first: it tends to head
// the smallest subtree, so the frontier is soon rid of it.
std::vector<int> depth_first_order(const Elimination& elimination) {
  const std::vector<int>& eliminated = elimination.tree().order;
  const std::vector<int> last_first(eliminated.rbegin(), eliminated.rend());
  const Lists<int> dependants(count(eliminated), [&](const auto& add) {
    for (const int variable : last_first) {
      for_each_prerequisite(elimination, variable, [&](int other) { add(other, variable); });
    }
  });
  std::vector<int> awaited(eliminated.size());
  std::vector<int> ready;
  for (const int variable : last_first) {
    for_each_prerequisite(elimination, variable, [&](int) { ++awaited[variable]; });
    if (awaited[variable] == 0) ready.push_back(variable);
  }
  std::vector<int> order;
  order.reserve(eliminated.size());
  while (!ready.empty()) {
    order.push_back(ready.back());
    ready.pop_back();
    for (const int dependant : dependants[order.back()]) {
      if (--awaited[dependant] == 0) ready.push_back(dependant);
    }
  }
  return order;
}

}  // namespace

Frontier plan_frontier(const Elimination& elimination) {
  Frontier frontier{.order = depth_first_order(elimination)};
  const int variables = count(frontier.order);
  std::vector<int> last_user(variables);
  for (const int variable : frontier.order) {
    last_user[variable] = variable;
    for_each_prerequisite(elimination, variable, [&](int other) { last_user[other] = variable; });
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

}  // namespace shardplan::solver
