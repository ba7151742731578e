#include "planner/solver/wide/branch.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "planner/solver/wide/split.h"

namespace shardplan::solver {
namespace {

// A branch starts from its parent's relaxation, so a short cooling will do.
constexpr Cooling kBranchCooling{30, {0.1, 0.002}, {0.5, 0.1}, 0.8};

// Softness blurs a bound by about the temperature, so a branch that is nearly closed is cooled from
// lower down: in proportion once its gap is below this share of the stake, and down to a least
// heat.
constexpr double kGapAtFullHeat = 1.0 / 30;
constexpr double kLeastHeat = 0.03;

// These bound memory. Branches past the first are given up, which holds the bound at theirs; those
// whose parents' messages would pass the second start from the root's instead.
constexpr int kMostOpenBranches = 50'000;
constexpr int kMostStoredMessages = 1 << 24;

Cooling cooling_for(const Branch& branch, const Root& root, Cost best) {
  const double gap = static_cast<double>(best - branch.bound) / root.dual.stake;
  const double heat = std::min(kLeastHeat + (gap / kGapAtFullHeat), 1.0);
  Cooling cooling = kBranchCooling;
  cooling.temperature = {heat * cooling.temperature.from, heat * cooling.temperature.to};
  return cooling;
}

// Each variable has one option that is not banned.
Choices only_choices(const Relaxer& relaxer) {
  Choices choices(relaxer.network().vertices.size());
  for (int variable = 0; variable < count(choices); ++variable) {
    const std::span<const uint8_t> banned = relaxer.banned(variable);
    choices[variable] = static_cast<int>(std::ranges::find(banned, 0) - banned.begin());
  }
  return choices;
}

}  // namespace

Cost Tree::bound() const {
  return open_.empty() ? closed_bound_ : std::min(closed_bound_, open_.front().bound);
}

void Tree::add(Branch branch) {
  open_.push_back(std::move(branch));
  std::ranges::push_heap(open_, std::greater(), &Branch::bound);
}

std::optional<Relaxer> Tree::grow(const Network& network, const Root& root, Progress& progress,
                                  Budget& budget) {
  std::ranges::pop_heap(open_, std::greater(), &Branch::bound);
  Branch branch = std::move(open_.back());
  open_.pop_back();
  const auto closes = [&] {
    if (branch.bound < progress.cutoff()) return false;
    closed_bound_ = std::min(closed_bound_, branch.bound);
    return true;
  };
  if (closes()) return std::nullopt;

  Relaxer relaxer(network, branch.start ? *branch.start : root.dual, branch.bans);
  const Cooled cooled =
      cool(relaxer, cooling_for(branch, root, progress.cost()), progress.cutoff(), budget);
  branch.bound = std::max(branch.bound, cooled.bound);
  if (closes()) return std::nullopt;

  const std::optional<Split> split =
      choose_split(relaxer, cooled.odds, root, progress.cost() - branch.bound);
  if (!split) {
    progress.offer(only_choices(relaxer));
    return std::nullopt;
  }
  branch.start = std::make_shared<const Dual>(relaxer.dual());
  for (const std::vector<int>& side : split->sides) {
    Branch child = branch;
    for (const int option : side) child.bans.push_back({split->variable, option});
    add(std::move(child));
  }
  return relaxer;
}

void deal_branches(std::span<Tree* const> trees, const Network& network) {
  std::vector<Branch> open;
  for (Tree* tree : trees) {
    std::ranges::move(tree->open_, std::back_inserter(open));
    tree->open_.clear();
  }
  std::ranges::stable_sort(open, {}, &Branch::bound);
  const int most_starts = kMostStoredMessages / (network.inbox_sizes[kLater] + 1);
  for (int rank = 0; rank < count(open); ++rank) {
    Tree& tree = *trees[rank % trees.size()];
    if (rank >= most_starts) open[rank].start = nullptr;
    if (rank < kMostOpenBranches) {
      tree.add(std::move(open[rank]));
    } else {
      tree.closed_bound_ = std::min(tree.closed_bound_, open[rank].bound);
    }
  }
}

}  // namespace shardplan::solver
