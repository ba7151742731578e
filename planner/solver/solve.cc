#include "planner/solver/solve.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "planner/solver/exact/exact.h"
#include "planner/solver/last_resort.h"
#include "planner/solver/progress.h"
#include "planner/solver/reduce/reduce.h"
#include "planner/solver/validate.h"
#include "planner/solver/wide/team.h"

namespace shardplan::solver {
namespace {

// Where a last resort is allowed, it takes over once half the budget, or this much, has brought no
// answer that avoids the forbidden entries.
constexpr int64_t kMostPatience = 4'000'000'000;

// What a search has found, in the terms of the problem that it was given.
struct Finding {
  std::optional<Choices> choices;
  Cost lower_bound = 0;
};

using Report = std::function<void(const Finding&)>;

Finding search(const Problem& problem, const Options& options, int64_t patience,
               const Report& report, Budget& budget) {
  const std::optional<Reduced> reduced = reduce(problem, options.reductions, budget);
  if (!reduced) return {.lower_bound = kForbidden};
  const auto finding_of = [&](const Progress& progress) {
    Finding finding{.lower_bound = progress.lower_bound()};
    if (progress.has_answer()) finding.choices = restore(*reduced, progress.choices());
    return finding;
  };
  Progress::Listener listener;
  if (options.on_progress) listener = [&](const Progress& now) { report(finding_of(now)); };

  Progress progress(reduced->model, options.tolerated_gap, listener);
  search_exactly(reduced->model, options.table_limit, progress, budget);
  if (!progress.settled()) search_widely(reduced->model, options, patience, progress, budget);
  return finding_of(progress);
}

// Keeps the better answer and the higher bound, and says whether either is new.
bool improve(const Problem& problem, const std::optional<Choices>& choices, Wide bound,
             Solution& best) {
  const Wide bound_before = best.lower_bound;
  bool has_answer = best.outcome == Outcome::kFeasible || best.outcome == Outcome::kOptimal;
  bool is_better = false;
  if (choices) {
    Solution found{.choices = *choices};
    appraise(problem, found);
    is_better = !has_answer || found.cost < best.cost;
    if (is_better) best = std::move(found);
    has_answer = true;
  }
  best.lower_bound = std::max(bound_before, bound);
  if (has_answer) {
    best.outcome = best.lower_bound == best.cost ? Outcome::kOptimal : Outcome::kFeasible;
  } else {
    best.outcome = best.lower_bound == kForbidden ? Outcome::kInfeasible : Outcome::kUnknown;
  }
  return is_better || (has_answer && best.lower_bound > bound_before);
}

}  // namespace

Solution solve(const Problem& problem, const Options& options) {
  validate(problem, options);
  Budget budget(options);
  const Choices leanest = options.last_resort ? leanest_choices(problem) : Choices();

  // What the caller has been told depends on the threads' timing, so the result is kept apart.
  std::mutex telling;
  Solution told;
  const auto tell = [&](const std::optional<Choices>& choices, Wide bound) {
    const std::scoped_lock lock(telling);
    if (improve(problem, choices, bound, told)) options.on_progress(told);
  };

  Solution solution;
  const int64_t patience =
      options.last_resort ? std::min(budget.left() / 2, kMostPatience) : budget.left();
  const Finding allowed = search(
      problem, options, patience, [&](const Finding& now) { tell(now.choices, now.lower_bound); },
      budget);
  improve(problem, allowed.choices, allowed.lower_bound, solution);

  if (options.last_resort && !allowed.choices) {
    const Conceded conceded = concede(problem);
    const auto tell_conceded = [&](const Finding& now) {
      tell(now.choices, conceded.original_bound(now.lower_bound));
    };
    const Finding any = search(conceded.problem, options, budget.left(), tell_conceded, budget);
    improve(problem, any.choices, conceded.original_bound(any.lower_bound), solution);
    improve(problem, leanest, 0, solution);
  }
  solution.work = budget.used();
  solution.out_of_time = budget.out_of_time();
  return solution;
}

}  // namespace shardplan::solver
