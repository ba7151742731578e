// The search for wide models: its quality, its threads, and how it ends.
#include <chrono>

#include "base/errors.h"
#include "base/parallel.h"
#include "tests/planner/solver/chains.h"
#include "tests/planner/solver/targets.h"

namespace shardplan::solver::testing {
namespace {

// Too tangled to eliminate, with a limit that binds at many points.
Problem tangle() {
  Problem problem = chain_with_skips(300, 100);
  for (int node = 0; node < count(problem.nodes); ++node)
    problem.nodes[node].live = {node, node + 60};
  problem.usage_limit = 22'000;
  return problem;
}

// Long enough to pass the deep cooling and to branch.
Options for_tangle() { return {.work_budget = 150'000'000}; }

void require_same(const Solution& solution, const Solution& expected) {
  REQUIRE(solution.choices == expected.choices);
  REQUIRE((solution.lower_bound == expected.lower_bound));
  REQUIRE(solution.work == expected.work);
}

TEST_CASE("the wide search reaches the optimum that elimination proves") {
  for (const int nodes : {40, 60, 80}) {
    CAPTURE(nodes);
    Problem problem = chain_with_skips(nodes, 8);
    problem.usage_limit = solve(problem).peak_usage * 3 / 4;
    const Solution exact = solve(problem);
    REQUIRE(exact.outcome == Outcome::kOptimal);
    const Solution wide = solve(problem, {.table_limit = 1});
    REQUIRE(wide.outcome == Outcome::kOptimal);
    REQUIRE((wide.cost == exact.cost));
  }
}

TEST_CASE("the answer is the same on any number of threads") {
  const Problem problem = tangle();
  Options options = for_tangle();
  options.searches = 3;
  const Solution alone = solve(problem, options);
  REQUIRE(alone.outcome == Outcome::kFeasible);
  require_answer_within(0.03, problem, alone);
  for (const int threads : {2, 3, 0}) {
    options.threads = threads;
    require_same(solve(problem, options), alone);
  }
}

TEST_CASE("the answer is the same on every instruction set") {
  const Problem problem = tangle();
  const Solution native = solve(problem, for_tangle());
  on_every_target([&] { require_same(solve(problem, for_tangle()), native); });
}

TEST_CASE("calls that run at once share nothing") {
  const Problem problem = tangle();
  const Options options{.work_budget = 20'000'000};
  const Solution alone = solve(problem, options);
  std::vector<Solution> together(4);
  parallel_for(4, 4, [&](int index) { together[index] = solve(problem, options); });
  for (const Solution& solution : together) require_same(solution, alone);
}

TEST_CASE("another seed searches otherwise") {
  const Problem problem = tangle();
  CHECK(solve(problem, {.work_budget = 20'000'000, .seed = 1}).choices !=
        solve(problem, {.work_budget = 20'000'000, .seed = 2}).choices);
}

TEST_CASE("each report is true and better than the last, and listening changes nothing") {
  const Problem problem = tangle();
  Options options = for_tangle();
  options.threads = 2;
  const Solution unheard = solve(problem, options);
  std::vector<Solution> reports;
  options.on_progress = [&](const Solution& report) { reports.push_back(report); };
  require_same(solve(problem, options), unheard);

  REQUIRE(reports.size() > 3);
  for (size_t index = 1; index < reports.size(); ++index) {
    const Solution& report = reports[index];
    const Solution& last = reports[index - 1];
    REQUIRE((cost_of(problem, report.choices) == report.cost));
    REQUIRE((peak_of(problem, report.choices) <= problem.usage_limit));
    REQUIRE((report.cost <= last.cost && report.lower_bound >= last.lower_bound));
    REQUIRE((report.cost < last.cost || report.lower_bound > last.lower_bound));
  }
  CHECK((reports.back().cost == unheard.cost));
}

TEST_CASE("a stop request ends a search that has no other end") {
  std::stop_source source;  // NOLINT(misc-const-correctness): const only in libstdc++
  const auto stop_at_a_bound = [&](const Solution& report) {
    if (report.lower_bound > 0) source.request_stop();
  };
  const Options options{.work_budget = kUnlimitedWork,
                        .threads = 2,
                        .stop = source.get_token(),
                        .on_progress = stop_at_a_bound};
  CHECK_THROWS_AS(solve(tangle(), options), Cancelled);
}

TEST_CASE("a deadline ends the search with an answer, even if it has passed") {
  const Problem problem = tangle();
  for (const int milliseconds : {-1000, 20}) {
    const auto deadline =
        std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
    const Solution solution =
        solve(problem, {.work_budget = kUnlimitedWork, .deadline = deadline, .threads = 2});
    CHECK(solution.out_of_time);
    REQUIRE(solution.outcome == Outcome::kFeasible);
    CHECK((peak_of(problem, solution.choices) <= problem.usage_limit));
  }
}

TEST_CASE("a limit that binds at thousands of points still gets more than the leanest answer") {
  Dice dice(3);
  Problem problem{.usage_limit = 25};
  for (int node = 0; node < 3000; ++node) {
    problem.nodes.push_back({{dice.below(100), 100 + dice.below(1000)},
                             {10 + dice.below(10), 0},
                             {node, node + dice.between(1, 3)}});
    if (node > 0) add_edge(problem, node - 1, node, dice.several_below(4, 50));
  }
  const Solution leanest = solve(problem, {.work_budget = 0});
  CHECK((solve(problem, {.work_budget = 300'000'000}).cost < leanest.cost * 2 / 3));
}

TEST_CASE("an answer is found where the leanest options are forbidden together") {
  Problem problem = tangle();
  const auto leanest = [&](int node) {
    const std::vector<int64_t>& usages = problem.nodes[node].usages;
    return std::ranges::min_element(usages) - usages.begin();
  };
  for (size_t index = 0; index < problem.edges.size(); index += 3) {
    const auto [from, to, table] = problem.edges[index];
    problem.tables[table][(leanest(from) * kChainOptions) + leanest(to)] = kForbidden;
  }
  require_answer_within(0.05, problem, solve(problem, for_tangle()));
}

}  // namespace
}  // namespace shardplan::solver::testing
