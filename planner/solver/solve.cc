#include "planner/solver/solve.h"

#include <optional>

#include "planner/solver/branch.h"
#include "planner/solver/buckets.h"
#include "planner/solver/elimination.h"
#include "planner/solver/memory.h"
#include "planner/solver/pricing.h"
#include "planner/solver/progress.h"
#include "planner/solver/reduce.h"
#include "planner/solver/repair.h"
#include "planner/solver/validate.h"

namespace shardplan::solver {
namespace {

Progress search(const Model& model, const Options& options, Budget& budget) {
  Progress progress(model, options.tolerated_gap);
  const auto unfinished = [&] { return !progress.settled() && !budget.spent(); };

  const Elimination elimination(model, plan_buckets(model, options.table_limit, budget));
  const std::vector<Relaxation> relaxations = search_prices(elimination, progress, budget);
  if (unfinished()) {
    const Choices& start = progress.has_answer() ? progress.choices() : relaxations.back().choices;
    progress.offer(repair(model, start, budget));
  }
  if (unfinished()) branch_and_bound(elimination, relaxations, progress, budget);
  return progress;
}

Outcome outcome_of(const Progress& progress) {
  const bool proven = progress.lower_bound() == progress.cost();
  if (progress.has_answer()) return proven ? Outcome::kOptimal : Outcome::kFeasible;
  return proven ? Outcome::kInfeasible : Outcome::kUnknown;
}

}  // namespace

Solution solve(const Problem& problem, const Options& options) {
  validate(problem, options);
  Budget budget(options);
  const std::optional<Reduced> reduced = reduce(problem, options.reductions, budget);
  if (!reduced) return {.outcome = Outcome::kInfeasible, .lower_bound = kForbidden};

  const Progress progress = search(reduced->model, options, budget);
  Solution solution{.outcome = outcome_of(progress), .lower_bound = progress.lower_bound()};
  if (progress.has_answer()) {
    solution.choices = restore(*reduced, progress.choices());
    solution.cost = progress.cost();
    solution.peak_usage = peak_usage(problem, solution.choices);
    if (options.on_progress) options.on_progress(solution);
  }
  return solution;
}

}  // namespace shardplan::solver
