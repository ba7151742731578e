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

// How long to look for an answer that avoids the forbidden entries. A last resort takes over after
// half the budget, half the time, or some seconds' work.
class Patience {
 public:
  Patience(const Options& options, const Budget& budget) : budget_(budget) {
    constexpr int64_t kMostWork = 4'000'000'000;
    if (!options.last_resort) return;
    work_ = std::min(budget.left() / 2, kMostWork);
    const Clock::time_point now = Clock::now();
    if (options.deadline) end_ = now + ((*options.deadline - now) / 2);
  }

  bool lasts() {
    ran_out_of_time_ = Clock::now() >= end_;
    return !ran_out_of_time_ && budget_.used() < work_;
  }
  bool ran_out_of_time() const { return ran_out_of_time_; }

 private:
  using Clock = std::chrono::steady_clock;

  const Budget& budget_;
  int64_t work_ = kUnlimitedWork;
  Clock::time_point end_ = Clock::time_point::max();
  bool ran_out_of_time_ = false;
};

// What a search has found, in the terms of the problem that it was given.
struct Finding {
  std::optional<Choices> choices;
  Cost lower_bound = 0;
};

using Report = std::function<void(const Finding&)>;

Finding search(const Problem& problem, const Options& options,
               const std::function<bool()>& is_patient, const Report& report, Budget& budget) {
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
  if (!progress.settled()) search_widely(reduced->model, options, is_patient, progress, budget);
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

  if (options.last_resort && options.on_progress) tell(leanest, 0);

  Solution solution;
  Patience patience(options, budget);
  const Finding allowed = search(
      problem, options, [&] { return patience.lasts(); },
      [&](const Finding& now) { tell(now.choices, now.lower_bound); }, budget);
  improve(problem, allowed.choices, allowed.lower_bound, solution);

  if (options.last_resort && !allowed.choices) {
    const Conceded conceded = concede(problem);
    Options gapless = options;
    gapless.tolerated_gap = 0;  // a gap in its costs says nothing of the gap in these
    const auto tell_conceded = [&](const Finding& now) {
      tell(now.choices, conceded.original_bound(now.lower_bound));
    };
    const Finding any =
        search(conceded.problem, gapless, [] { return true; }, tell_conceded, budget);
    improve(problem, any.choices, conceded.original_bound(any.lower_bound), solution);
  }
  if (options.last_resort) improve(problem, leanest, 0, solution);
  solution.work = budget.used();
  solution.out_of_time = budget.out_of_time() || patience.ran_out_of_time();
  return solution;
}

}  // namespace shardplan::solver
