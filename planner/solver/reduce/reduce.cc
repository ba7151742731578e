#include "planner/solver/reduce/reduce.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "planner/solver/memory.h"
#include "planner/solver/reduce/dominance.h"
#include "planner/solver/reduce/merging.h"

namespace shardplan::solver {
namespace {

// Without memory a model is eliminated once, which below this many link entries is quicker than
// reducing it again.
constexpr int64_t kEntriesWorthAnotherRound = 20'000;

// Each reduction opens the way for others. Rounds go on while they leave at most this share.
constexpr double kWorthwhileShrinkage = 0.97;

// A link's upkeep in a pass is about that of a table with so many entries.
double size_of(const Model& model) {
  constexpr int64_t kEntriesPerLink = 256;
  return static_cast<double>(link_entries(model) + (kEntriesPerLink * count(model.links)));
}

void drop_oversized_options(const Model& model, Narrowing& narrowing) {
  if (model.rooms.empty()) return;
  const int64_t largest_room = std::ranges::max(model.rooms);
  for (const Load& load : model.loads) {
    narrowing.drop_if(load.variable,
                      [&](int option) { return load.usages[option] > largest_room; });
  }
}

// Drops the neighbour's options that none of `own_options` allows; true if there were any.
bool drop_unsupported(std::span<const int> own_options, const Arc& arc, Narrowing& narrowing) {
  return narrowing.drop_if(arc.neighbour, [&](int theirs) {
    return std::ranges::none_of(own_options, [&](int own) { return arc.allows(own, theirs); });
  });
}

void make_arc_consistent(int variables, const Lists<Arc>& arcs, Narrowing& narrowing,
                         Budget& budget) {
  std::deque<int> pending(variables);
  std::iota(pending.begin(), pending.end(), 0);
  std::vector<uint8_t> is_pending(variables, 1);
  while (!pending.empty() && !budget.out_of_time()) {
    const int variable = pending.front();
    pending.pop_front();
    budget.spend(count(arcs[variable]));
    is_pending[variable] = 0;
    for (const Arc& arc : arcs[variable]) {
      if (drop_unsupported(narrowing.kept(variable), arc, narrowing) &&
          std::exchange(is_pending[arc.neighbour], 1) == 0) {
        pending.push_back(arc.neighbour);
      }
    }
  }
}

// Applies each reduction once. False if that proves the model infeasible.
bool reduce_once(Reduced& reduced, const Reductions& reductions, Budget& budget) {
  Model& model = reduced.model;
  budget.spend(link_entries(model));
  const Lists<Arc> arcs = arcs_by_variable(model);
  const Lists<Load> loads = reductions.dominance || reductions.leaves || reductions.many_to_one
                                ? loads_by_variable(model)
                                : Lists<Load>();
  Narrowing narrowing(model);
  drop_oversized_options(model, narrowing);
  if (reductions.dominance) drop_dominated_options(model, arcs, loads, narrowing, budget);
  if (reductions.arc_consistency) make_arc_consistent(model.variables(), arcs, narrowing, budget);
  for (int variable = 0; variable < model.variables(); ++variable) {
    if (narrowing.kept(variable).empty()) return false;
  }
  merge_followers(model, arcs, loads, reductions, narrowing);
  narrowing.assign_targets(reductions.single_options);

  model = narrow(model, narrowing, reductions);
  reduced.steps.push_back(std::move(narrowing));
  if (reductions.time_points) drop_roomy_points(model);
  return std::ranges::all_of(model.rooms, [](int64_t room) { return room >= 0; });
}

}  // namespace

std::optional<Reduced> reduce(const Problem& problem, const Reductions& reductions,
                              Budget& budget) {
  Reduced reduced{.model = view_costs(problem)};
  add_memory(problem, reductions.time_points, reduced.model);

  // The first round is cheap, and its merges remove the links that would hide the other chances.
  Reductions first_round = reductions;
  first_round.many_to_one = first_round.leaves = first_round.dominance = false;
  if (!reduce_once(reduced, first_round, budget)) return std::nullopt;

  const Model& model = reduced.model;
  const auto is_large = [&] { return link_entries(model) > kEntriesWorthAnotherRound; };
  for (bool again = model.points() > 0 || is_large(); again;) {
    const double before = size_of(model);
    if (!reduce_once(reduced, reductions, budget)) return std::nullopt;
    again = is_large() && size_of(model) <= kWorthwhileShrinkage * before && !budget.spent();
  }
  return reduced;
}

Choices restore(const Reduced& reduced, Choices choices) {
  for (int step = count(reduced.steps) - 1; step >= 0; --step) {
    choices = reduced.steps[step].widen(choices);
  }
  return choices;
}

}  // namespace shardplan::solver
