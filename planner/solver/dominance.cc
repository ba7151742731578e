#include "planner/solver/dominance.h"

#include <algorithm>

namespace shardplan::solver {
namespace {

// Comparing all pairs of options is cubic; past this many it costs more than it saves.
constexpr int kMostOptionsCompared = 128;

// Dominance may take one part in this many of the budget.
constexpr int kDominanceShare = 8;

// The most that a link can charge `rival` over `option`; kForbidden if it allows only `option`.
Cost worst_excess(const Arc& arc, int rival, int option, std::span<const int> neighbour_options) {
  Cost worst = -kForbidden;
  for (const int theirs : neighbour_options) {
    if (!arc.allows(option, theirs)) continue;
    if (!arc.allows(rival, theirs)) return kForbidden;
    worst = std::max(worst, arc.at(rival, theirs) - arc.at(option, theirs));
  }
  return worst;
}

// All that bears on the choice of one variable.
struct Surroundings {
  std::span<const Cost> costs;
  std::span<const Arc> arcs;
  std::span<const Load> loads;
};

bool dominates(int rival, int option, const Surroundings& around, const Narrowing& narrowing,
               int64_t& work) {
  ++work;
  for (const Load& load : around.loads) {
    if (load.usages[rival] > load.usages[option]) return false;
  }
  Wide excess = around.costs[rival] - around.costs[option];
  for (const Arc& arc : around.arcs) {
    const std::span<const int> theirs = narrowing.kept(arc.neighbour);
    work += count(theirs);
    const Cost worst = worst_excess(arc, rival, option, theirs);
    if (worst == kForbidden) return false;
    excess += worst;
  }
  return excess <= 0;
}

}  // namespace

void drop_dominated_options(const Model& model, const Lists<Arc>& arcs, Narrowing& narrowing,
                            Budget& budget) {
  const Lists<Load> loads = loads_by_variable(model);
  const int64_t reserve = budget.left() - (budget.left() / kDominanceShare);
  std::vector<uint8_t> dominated;
  for (int variable = 0; variable < model.variables() && budget.left() > reserve; ++variable) {
    const std::span<const int> options = narrowing.kept(variable);
    if (count(options) > kMostOptionsCompared) continue;
    const Surroundings around{model.costs[variable], arcs[variable], loads[variable]};
    dominated.assign(around.costs.size(), 0);
    int64_t work = 0;
    // Last to first, so that the first of equal options stays.
    for (int i = count(options) - 1; i >= 0; --i) {
      const int option = options[i];
      const auto beats_it = [&](int rival) {
        return rival != option && dominated[rival] == 0 &&
               dominates(rival, option, around, narrowing, work);
      };
      dominated[option] = std::ranges::any_of(options, beats_it) ? 1 : 0;
    }
    narrowing.drop_if(variable, [&](int option) { return dominated[option] != 0; });
    budget.spend(work);
  }
}

}  // namespace shardplan::solver
