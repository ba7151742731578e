// The solver against brute force, on small problems of every kind.
#include <array>

#include "base/errors.h"
#include "planner/solver/solve.h"
#include "tests/planner/solver/small_problems.h"
#include "tests/support/catch.h"

namespace shardplan::solver::testing {
namespace {

// What must hold however the search ended.
void require_truthful(const Problem& problem, std::optional<Cost> least, const Solution& solution) {
  REQUIRE(solution.lower_bound <= least.value_or(kForbidden));
  if (solution.outcome == Outcome::kInfeasible || solution.outcome == Outcome::kUnknown) {
    REQUIRE(solution.choices.empty());
    REQUIRE((solution.outcome == Outcome::kUnknown || !least));
    return;
  }
  REQUIRE(solution.choices.size() == problem.nodes.size());
  const Total peak = peak_of(problem, solution.choices);
  REQUIRE((cost_of(problem, solution.choices) == solution.cost));
  REQUIRE((std::min<Total>(peak, kLargest) == solution.peak_usage));
  REQUIRE((!problem.usage_limit || peak <= *problem.usage_limit));
  REQUIRE((solution.outcome == Outcome::kOptimal) == (solution.cost == solution.lower_bound));
}

void require_exact(const Options& options) {
  on_small_problems([&](const Problem& problem, std::optional<Cost> least) {
    const Solution solution = solve(problem, options);
    require_truthful(problem, least, solution);
    REQUIRE(solution.outcome == (least ? Outcome::kOptimal : Outcome::kInfeasible));
    if (least) REQUIRE(solution.cost == *least);
  });
}

constexpr std::array kSwitches = {
    &Reductions::parallel_edges,  &Reductions::arc_consistency, &Reductions::single_options,
    &Reductions::one_to_one,      &Reductions::many_to_one,     &Reductions::leaves,
    &Reductions::separable_edges, &Reductions::dominance,       &Reductions::time_points};
static_assert(sizeof(Reductions) == kSwitches.size() * sizeof(bool), "a switch is not tested");

constexpr Reductions kNoReductions = [] {
  Reductions none;
  for (const auto reduction : kSwitches) none.*reduction = false;
  return none;
}();

TEST_CASE("the small problems include infeasible ones and binding limits") {
  int infeasible = 0;
  int binding = 0;
  on_small_problems([&](Problem problem, std::optional<Cost> least) {
    problem.usage_limit.reset();
    infeasible += least ? 0 : 1;
    binding += least && solve(problem).cost < *least ? 1 : 0;
  });
  CHECK(infeasible > 100);
  CHECK(binding > 100);
}

TEST_CASE("the least cost is that of brute force") { require_exact({}); }

TEST_CASE("no reduction changes the least cost") {
  require_exact({.reductions = kNoReductions});
  for (int index = 0; index < count(kSwitches); ++index) {
    CAPTURE(index);
    Reductions all_but_one;
    all_but_one.*kSwitches.at(index) = false;
    require_exact({.reductions = all_but_one});
    Reductions only_one = kNoReductions;
    only_one.*kSwitches.at(index) = true;
    require_exact({.reductions = only_one});
  }
}

TEST_CASE("the search for wide models is exact too") {
  require_exact({.table_limit = 1});
  require_exact({.searches = 1, .table_limit = 1});
  require_exact({.searches = 3, .reductions = kNoReductions, .table_limit = 1});
}

TEST_CASE("as a last resort, forbidden entries count at their value") {
  int conceded = 0;
  int refused = 0;
  on_small_problems([&](const Problem& problem, std::optional<Cost> allowed) {
    const std::optional<Total> least = least_total(problem);
    if (!least) {
      REQUIRE_THROWS_AS(solve(problem, {.last_resort = true}), NoSolution);
      ++refused;
      return;
    }
    const Solution solution = solve(problem, {.last_resort = true});
    REQUIRE((cost_of(problem, solution.choices) == solution.cost));
    REQUIRE((!problem.usage_limit || peak_of(problem, solution.choices) <= *problem.usage_limit));
    REQUIRE((solution.lower_bound <= *least));
    // Totals past 10^18 may lose their lowest bits.
    REQUIRE((solution.cost - *least <= (allowed ? 0 : *least >> 50)));
    conceded += solution.forbidden_entries > 0 ? 1 : 0;
  });
  CHECK(conceded > 50);
  CHECK(refused > 10);
}

TEST_CASE("a search cut short by its budget claims nothing false") {
  int cut_short = 0;
  on_small_problems([&](const Problem& problem, std::optional<Cost> least) {
    for (const int64_t work_budget : {0, 600, 3000, 100'000}) {
      for (const int64_t table_limit : {1, 1000}) {
        const Solution solution =
            solve(problem, {.work_budget = work_budget, .table_limit = table_limit});
        require_truthful(problem, least, solution);
        cut_short += solution.outcome == Outcome::kFeasible ? 1 : 0;
      }
    }
  });
  CHECK(cut_short > 100);
}

TEST_CASE("with one peak, an answer needs no budget") {
  on_small_problems([](const Problem& problem, std::optional<Cost> least) {
    const auto is_plain = [](const Node& node) {
      return node.live.end == 6 && std::ranges::none_of(node.costs, [](Cost cost) {
               return cost > kCostRanges[2] && cost < kForbidden;  // sums could be forbidden
             });
    };
    if (!least || !std::ranges::all_of(problem.nodes, is_plain)) return;
    REQUIRE_FALSE(solve(problem, {.work_budget = 0}).choices.empty());
  });
}

TEST_CASE("a tolerated gap is kept to") {
  int inexact = 0;
  on_small_problems([&](const Problem& problem, std::optional<Cost> least) {
    const Solution solution = solve(problem, {.tolerated_gap = 0.125, .table_limit = 30});
    require_truthful(problem, least, solution);
    if (!least) return;
    REQUIRE_FALSE(solution.choices.empty());
    REQUIRE(solution.cost - solution.lower_bound <= solution.lower_bound / 8);
    inexact += solution.outcome == Outcome::kFeasible ? 1 : 0;
  });
  CHECK(inexact > 20);
}

}  // namespace
}  // namespace shardplan::solver::testing
