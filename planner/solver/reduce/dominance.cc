#include "planner/solver/reduce/dominance.h"

#include <algorithm>
#include <utility>

namespace shardplan::solver {
namespace {

// Comparing all pairs of options is quadratic; past this many it costs more than it saves.
constexpr int kMostOptionsCompared = 128;
// Likewise for a variable's pairs of options times its links.
constexpr int64_t kMostComparisons = int64_t{1} << 24;

// Dominance may take one part in this many of the budget.
constexpr int kDominanceShare = 8;

// Tests the options of one variable after another.
class DominanceTest {
 public:
  DominanceTest(const Model& model, const Narrowing& narrowing)
      : model_(model), narrowing_(narrowing) {}

  // By option: whether a rival that stays dominates it.
  const std::vector<uint8_t>& run(int variable, std::span<const Arc> arcs,
                                  std::span<const Load> loads, Budget& budget) {
    const std::span<const int> options = narrowing_.kept(variable);
    costs_ = model_.costs[variable];
    arcs_ = arcs;
    dominated_.assign(costs_.size(), 0);
    // Last to first, so that the first of equal options stays.
    for (int i = count(options) - 1; i >= 0 && !budget.spent(); --i) {
      const int option = options[i];
      rivals_.clear();
      for (const int rival : options) {
        if (rival != option && dominated_[rival] == 0) rivals_.push_back({rival});
      }
      drop_fuller_rivals(option, loads);
      drop_rivals_dearer_at_home(option);
      const auto beats_it = [&](const Rival& rival) { return never_dearer(rival.option, option); };
      dominated_[option] = std::ranges::any_of(rivals_, beats_it) ? 1 : 0;
      budget.spend(std::exchange(work_, 0));
    }
    return dominated_;
  }

 private:
  struct Rival {
    int option = 0;
    Cost cost = 0;
  };

  void drop_fuller_rivals(int option, std::span<const Load> loads) {
    for (const Load& load : loads) {
      if (rivals_.empty()) return;
      work_ += count(rivals_);
      std::erase_if(rivals_, [&](const Rival& rival) {
        return load.usages[rival.option] > load.usages[option];
      });
    }
  }

  // An option is at home where each neighbour chooses what suits it best. Few rivals match it
  // there, and trying that one case is much quicker than trying all.
  void drop_rivals_dearer_at_home(int option) {
    if (rivals_.empty()) return;
    Cost own = costs_[option];
    for (Rival& rival : rivals_) rival.cost = costs_[rival.option];
    for (const Arc& arc : arcs_) {
      const std::span<const int> theirs = narrowing_.kept(arc.neighbour);
      if (theirs.empty()) continue;
      work_ += count(theirs) + count(rivals_);
      const int home = std::ranges::min(theirs, {}, [&](int it) { return arc.at(option, it); });
      own = add_cost(own, arc.at(option, home));
      for (Rival& rival : rivals_) rival.cost = add_cost(rival.cost, arc.at(rival.option, home));
    }
    std::erase_if(rivals_, [&](const Rival& rival) { return rival.cost > own; });
  }

  bool never_dearer(int rival, int option) {
    Wide excess = costs_[rival] - costs_[option];
    for (const Arc& arc : arcs_) {
      const std::span<const int> theirs = narrowing_.kept(arc.neighbour);
      work_ += count(theirs);
      Cost worst = -kForbidden;
      for (const int it : theirs) {
        if (!arc.allows(option, it)) continue;
        if (!arc.allows(rival, it)) return false;
        worst = std::max(worst, arc.at(rival, it) - arc.at(option, it));
      }
      excess += worst;
    }
    return excess <= 0;
  }

  const Model& model_;
  const Narrowing& narrowing_;
  std::span<const Cost> costs_;
  std::span<const Arc> arcs_;
  std::vector<uint8_t> dominated_;
  std::vector<Rival> rivals_;  // that may yet dominate the option being tested
  int64_t work_ = 0;
};

}  // namespace

void drop_dominated_options(const Model& model, const Lists<Arc>& arcs, const Lists<Load>& loads,
                            Narrowing& narrowing, Budget& budget) {
  Budget share = budget.part(budget.left() / kDominanceShare);
  DominanceTest test(model, narrowing);
  for (int variable = 0; variable < model.variables() && !share.spent(); ++variable) {
    const int64_t options = count(narrowing.kept(variable));
    if (options > kMostOptionsCompared ||
        options * options * count(arcs[variable]) > kMostComparisons)
      continue;
    const std::vector<uint8_t>& dominated =
        test.run(variable, arcs[variable], loads[variable], share);
    narrowing.drop_if(variable, [&](int option) { return dominated[option] != 0; });
  }
  budget.charge(share);
}

}  // namespace shardplan::solver
