// The solver against brute force, on small problems of every kind.
#include <array>
#include <limits>

#include "planner/solver/solve.h"
#include "tests/planner/solver/problems.h"
#include "tests/support/catch.h"

namespace shardplan::solver::testing {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

// From many ties, through realistic sizes, to sums that overflow.
constexpr std::array<int64_t, 4> kCostRanges = {3, 100, 100'000'000'000'000, kForbidden / 5};
constexpr std::array<int64_t, 4> kUsageRanges = {4, 100, 10'000'000'000'000, kLargest};

void forbid_some(Dice& dice, int odds, std::vector<Cost>& costs) {
  for (Cost& cost : costs) {
    if (dice.one_in(odds)) cost = dice.one_in(2) ? kForbidden : kLargest;
  }
}

// Any two nodes, even one twice. Some tables allow one column per row, some most, some all.
void add_small_edge(Dice& dice, Problem& problem, int64_t cost_range) {
  const std::vector<Node>& nodes = problem.nodes;
  const Edge edge{dice.between(0, count(nodes) - 1), dice.between(0, count(nodes) - 1)};
  const int rows = count(nodes[edge.from].costs);
  const int columns = count(nodes[edge.to].costs);
  std::vector<Cost> costs = dice.several_below(rows * columns, cost_range);
  if (edge.from != edge.to && dice.one_in(6)) {
    const int shift = dice.between(0, columns - 1);
    for (int at = 0; at < rows * columns; ++at) {
      if (at % columns != ((at / columns) + shift) % columns) costs[at] = kForbidden;
    }
  } else if (dice.one_in(3)) {
    forbid_some(dice, 5, costs);
  }
  add_edge(problem, edge.from, edge.to, costs);
}

Problem small_problem(uint64_t seed) {
  Dice dice(seed);
  const int64_t cost_range = kCostRanges.at(dice.below(4));
  const int64_t usage_range = kUsageRanges.at(dice.below(4));
  const bool one_peak = dice.one_in(2);
  Problem problem;
  std::vector<int> some_choices;
  for (int left = dice.between(1, 8); left > 0; --left) {
    const int options = dice.one_in(8) ? 1 : dice.between(2, 4);
    const int begin = dice.between(0, 5);
    Node node{dice.several_below(options, cost_range),
              dice.several_below(options, usage_range),
              {begin, one_peak ? 6 : begin + dice.between(0, 4)}};
    forbid_some(dice, 15, node.costs);
    problem.nodes.push_back(node);
    some_choices.push_back(dice.between(0, options - 1));
  }
  for (int left = dice.between(0, 2 * count(problem.nodes)); left > 0; --left) {
    add_small_edge(dice, problem, cost_range);
  }
  if (!dice.one_in(5)) {
    const Total limit = peak_of(problem, some_choices) - dice.below(2);
    problem.usage_limit = static_cast<int64_t>(std::clamp<Total>(limit, 0, kLargest));
  }
  return problem;
}

struct Solved {
  Problem problem;
  std::optional<Cost> least;
};

// Calls check(problem, least cost) on each seeded problem.
template <typename Check>
void on_small_problems(const Check& check) {
  static const std::vector<Solved> all = [] {
    std::vector<Solved> solved(1000);
    for (int seed = 0; seed < count(solved); ++seed) {
      solved[seed].problem = small_problem(seed);
      solved[seed].least = brute_force(solved[seed].problem);
    }
    return solved;
  }();
  for (int seed = 0; seed < count(all); ++seed) {
    CAPTURE(seed);
    check(all[seed].problem, all[seed].least);
  }
}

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

constexpr std::array kSwitches = {&Reductions::parallel_edges, &Reductions::arc_consistency,
                                  &Reductions::single_options, &Reductions::one_to_one,
                                  &Reductions::dominance,      &Reductions::time_points};
constexpr Reductions kNoReductions{false, false, false, false, false, false};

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

TEST_CASE("branching makes up for split buckets") {
  for (const int64_t table_limit : {1, 30}) {
    CAPTURE(table_limit);
    require_exact({.table_limit = table_limit});
    require_exact({.reductions = kNoReductions, .table_limit = table_limit});
  }
}

TEST_CASE("a search cut short by its budget claims nothing false") {
  int cut_short = 0;
  on_small_problems([&](const Problem& problem, std::optional<Cost> least) {
    for (const int64_t work_budget : {0, 600, 3000}) {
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
