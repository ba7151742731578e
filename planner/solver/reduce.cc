#include "planner/solver/reduce.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "planner/solver/dominance.h"
#include "planner/solver/memory.h"

namespace shardplan::solver {
namespace {

// Without memory a model is eliminated once, which below this many link entries is quicker than
// looking for dominated options.
constexpr int64_t kEntriesWorthSecondRound = 20'000;

int64_t link_entries(const Model& model) {
  int64_t entries = 0;
  for (const Link& link : model.links) entries += count(link.costs);
  return entries;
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

void make_arc_consistent(int variables, const Lists<Arc>& arcs, Narrowing& narrowing) {
  std::vector<int> pending(variables);
  std::iota(pending.rbegin(), pending.rend(), 0);
  std::vector<uint8_t> is_pending(variables, 1);
  while (!pending.empty()) {
    const int variable = pending.back();
    pending.pop_back();
    is_pending[variable] = 0;
    for (const Arc& arc : arcs[variable]) {
      if (drop_unsupported(narrowing.kept(variable), arc, narrowing) &&
          std::exchange(is_pending[arc.neighbour], 1) == 0) {
        pending.push_back(arc.neighbour);
      }
    }
  }
}

// Whether each of `own` allows exactly one of `theirs`, which then is its entry in `partners`.
bool find_partners(const Arc& arc, std::span<const int> own, std::span<const int> theirs,
                   std::vector<int>& partners) {
  partners.clear();
  for (const int option : own) {
    const size_t before = partners.size();
    for (const int partner : theirs) {
      if (arc.allows(option, partner)) partners.push_back(partner);
    }
    if (partners.size() != before + 1) return false;
  }
  return true;
}

// Many-to-one links stay: merging along one would widen every table of the smaller variable.
void merge_one_to_one(int variables, const Lists<Arc>& arcs, Narrowing& narrowing) {
  std::vector<uint8_t> reached(variables);
  std::vector<int> pending;
  std::vector<int> partners;
  for (int leader = 0; leader < variables; ++leader) {
    if (std::exchange(reached[leader], 1) == 0) pending.push_back(leader);
    while (!pending.empty()) {
      const int variable = pending.back();
      pending.pop_back();
      const std::span<const int> own = narrowing.kept(variable);
      for (const Arc& arc : arcs[variable]) {
        const std::span<const int> theirs = narrowing.kept(arc.neighbour);
        if (reached[arc.neighbour] != 0 || own.size() != theirs.size()) continue;
        if (!find_partners(arc, own, theirs, partners)) continue;
        narrowing.follow(arc.neighbour, variable, partners);
        reached[arc.neighbour] = 1;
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
  Narrowing narrowing(model);
  drop_oversized_options(model, narrowing);
  if (reductions.dominance) drop_dominated_options(model, arcs, narrowing, budget);
  if (reductions.arc_consistency) make_arc_consistent(model.variables(), arcs, narrowing);
  for (int variable = 0; variable < model.variables(); ++variable) {
    if (narrowing.kept(variable).empty()) return false;
  }
  if (reductions.one_to_one) merge_one_to_one(model.variables(), arcs, narrowing);
  narrowing.assign_targets(reductions.single_options);

  model = narrow(model, narrowing, reductions.parallel_edges);
  reduced.steps.push_back(std::move(narrowing));
  if (reductions.time_points) drop_roomy_points(model);
  return std::ranges::all_of(model.rooms, [](int64_t room) { return room >= 0; });
}

}  // namespace

std::optional<Reduced> reduce(const Problem& problem, const Reductions& reductions,
                              Budget& budget) {
  Reduced reduced{.model = view_costs(problem)};
  add_memory(problem, reductions.time_points, reduced.model);

  // Dominance waits for the second round, when merging has removed the links that would hide it.
  Reductions first_round = reductions;
  first_round.dominance = false;
  if (!reduce_once(reduced, first_round, budget)) return std::nullopt;

  const bool worth_second_round =
      reduced.model.points() > 0 || link_entries(reduced.model) > kEntriesWorthSecondRound;
  if (worth_second_round && !reduce_once(reduced, reductions, budget)) return std::nullopt;
  return reduced;
}

Choices restore(const Reduced& reduced, Choices choices) {
  for (int step = count(reduced.steps) - 1; step >= 0; --step) {
    choices = reduced.steps[step].widen(choices);
  }
  return choices;
}

}  // namespace shardplan::solver
