#include "planner/solver/exact/exact.h"

#include <algorithm>
#include <utility>

#include "planner/solver/exact/pricing.h"
#include "planner/solver/exact/repair.h"
#include "planner/solver/exact/sweeps.h"

namespace shardplan::solver {
namespace {

// One elimination may take a share of the budget: a small one if prices must be searched for.
// The lower limit keeps small problems exact on any budget; the upper one bounds memory.
constexpr int kBudgetShareWithMemory = 10;
constexpr int kBudgetShareWithoutMemory = 3;
constexpr int64_t kWorkAlwaysAllowed = int64_t{1} << 24;
constexpr int64_t kWorkNeverExceeded = int64_t{1} << 26;

// Sweeps carry every point in every state, and prices for many points settle slowly.
constexpr int kMostExactPoints = 32;

// A proof that takes longer than this is seldom near, and the wide search finds better answers.
constexpr int64_t kMostExactWork = 300'000'000;

}  // namespace

void search_exactly(const Model& model, int64_t table_limit, Progress& progress, Budget& budget) {
  if (model.points() > kMostExactPoints) return;
  const int share = model.points() > 0 ? kBudgetShareWithMemory : kBudgetShareWithoutMemory;
  budget.spend(model.variables() + count(model.links));
  std::optional<BucketTree> tree =
      plan_buckets(model, table_limit,
                   std::clamp(budget.left() / share, kWorkAlwaysAllowed, kWorkNeverExceeded));
  if (!tree) return;

  Budget part = budget.part(kMostExactWork);
  const auto unfinished = [&] { return !progress.settled() && !part.spent(); };
  const Elimination elimination(model, *std::move(tree));
  const std::vector<Relaxation> relaxations = search_prices(elimination, progress, part);
  if (unfinished()) {
    const Choices& start = progress.has_answer() ? progress.choices() : relaxations.back().choices;
    progress.offer(repair(model, start, part));
  }
  if (unfinished()) sweep_until_proven(elimination, relaxations, progress, part);
  budget.charge(part);
}

}  // namespace shardplan::solver
