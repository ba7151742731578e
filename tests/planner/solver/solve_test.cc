// The solver's contract, and problems too large for brute force.
#include "planner/solver/solve.h"

#include <cmath>
#include <limits>

#include "base/errors.h"
#include "tests/planner/solver/chains.h"
#include "tests/support/catch.h"

namespace shardplan::solver::testing {
namespace {

// Each node is cheap and large, or dear and small; the edge charges 1 if they differ.
Problem two_nodes() {
  return {.nodes = {{{0, 10}, {8, 2}, {0, 2}}, {{0, 20}, {8, 2}, {1, 3}}},
          .edges = {{0, 1, 0}},
          .tables = {{0, 1, 1, 0}}};
}

TEST_CASE("a limit may be reached but not passed") {
  Problem problem = two_nodes();
  problem.usage_limit = 16;
  CHECK(solve(problem).choices == std::vector{0, 0});

  problem.usage_limit = 15;
  const Solution solution = solve(problem);
  CHECK(solution.outcome == Outcome::kOptimal);
  CHECK(solution.choices == std::vector{1, 0});
  CHECK(solution.cost == 11);
  CHECK(solution.peak_usage == 10);

  problem.usage_limit = 3;
  CHECK(solve(problem).outcome == Outcome::kInfeasible);
}

TEST_CASE("intervals that only touch share no memory, at any time") {
  Problem problem = two_nodes();
  problem.nodes[0].live = {std::numeric_limits<int64_t>::min(), -7};
  problem.nodes[1].live = {-7, std::numeric_limits<int64_t>::max()};
  problem.usage_limit = 8;
  const Solution solution = solve(problem);
  CHECK(solution.choices == std::vector{0, 0});
  CHECK(solution.peak_usage == 8);
}

TEST_CASE("a problem without nodes costs nothing") {
  const Solution solution = solve({.usage_limit = 0});
  CHECK(solution.outcome == Outcome::kOptimal);
  CHECK(solution.cost == 0);
}

TEST_CASE("a knapsack with many equal rates is solved exactly") {
  constexpr int kCapacity = 1237;
  Dice dice(7);
  Problem problem{.usage_limit = kCapacity};
  std::vector<Cost> least_within(kCapacity + 1);
  for (int item = 0; item < 60; ++item) {
    const int size = 4 * dice.between(5, 40);
    const Cost left_out = Cost{size} * dice.between(2, 3);
    problem.nodes.push_back({{0, left_out}, {size, 0}, {0, 1}});
    for (int room = kCapacity; room >= 0; --room) {
      least_within[room] += left_out;
      if (room >= size)
        least_within[room] = std::min(least_within[room], least_within[room - size]);
    }
  }
  const Solution solution = solve(problem);
  require_answer_within(0, problem, solution);
  CHECK(solution.cost == least_within[kCapacity]);
}

TEST_CASE("a chain of 20,000 nodes with short skips is solved") {
  Problem problem = chain_with_skips(20'000, 6);
  const Solution unlimited = solve(problem);
  require_answer_within(0, problem, unlimited);

  problem.usage_limit = unlimited.peak_usage * 4 / 5;
  require_answer_within(0.001, problem, solve(problem, {.tolerated_gap = 0.001}));
}

TEST_CASE("a graph too wide to eliminate gets an answer and a bound") {
  Problem problem = chain_with_skips(1500, 500);
  const Options options{.work_budget = 60'000'000, .table_limit = 4096};
  const Solution unlimited = solve(problem, options);
  require_answer_within(0.01, problem, unlimited);

  problem.usage_limit = unlimited.peak_usage * 4 / 5;
  require_answer_within(0.01, problem, solve(problem, options));
}

TEST_CASE("a limit that binds at many points is met at little cost") {
  Problem problem = chain_with_skips(400, 6);
  for (int node = 0; node < count(problem.nodes); ++node)
    problem.nodes[node].live = {node, node + 40};
  problem.usage_limit = solve(problem).peak_usage * 7 / 10;
  require_answer_within(0.02, problem, solve(problem, {.tolerated_gap = 0.02}));
}

TEST_CASE("more budget gives a better answer than the leanest") {
  Problem problem = chain_with_skips(100, 6);
  problem.usage_limit = solve(problem).peak_usage * 4 / 5;
  const Solution hurried = solve(problem, {.work_budget = 0});
  CHECK(hurried.outcome == Outcome::kFeasible);
  require_answer_within(1, problem, hurried);

  const Solution patient = solve(problem);
  require_answer_within(0, problem, patient);
  CHECK(patient.cost < hurried.cost);
}

TEST_CASE("a limit that cannot be met is reported with its time and its shortfall") {
  Problem problem = two_nodes();
  problem.usage_limit = 3;
  CHECK_THROWS_WITH(solve(problem, {.last_resort = true}),
                    mentions("at time 1 the leanest strategies use 4, which is 1 more"));
}

TEST_CASE("unavoidable forbidden entries add up past 64 bits") {
  Problem problem;
  problem.nodes.assign(12, {{kForbidden + 5, kForbidden + 3}, {0, 0}});
  CHECK(solve(problem).outcome == Outcome::kInfeasible);
  const Solution solution = solve(problem, {.last_resort = true});
  CHECK(solution.outcome == Outcome::kOptimal);
  CHECK(solution.forbidden_entries == 12);
  CHECK((solution.cost == Total{12} * (kForbidden + 3)));
}

// Merging both pairs would turn the 2 x 2 table between them into 20 GB.
TEST_CASE("merging does not blow a problem up") {
  constexpr int kOptions = 50'000;
  Problem problem{.usage_limit = kOptions};
  for (const int leader : {0, 2}) {
    Node large{.live = {0, 1}};
    std::vector<Cost> parity;
    for (int option = 0; option < kOptions; ++option) {
      large.costs.push_back(kOptions - option);
      large.usages.push_back(option);
      parity.insert(parity.end(), {option % 2 * kForbidden, (1 - (option % 2)) * kForbidden});
    }
    problem.nodes.insert(problem.nodes.end(), {large, {{0, 0}, {0, 0}}});
    add_edge(problem, leader, leader + 1, parity);
  }
  add_edge(problem, 1, 3, {0, 5, 7, 0});
  require_answer_within(1, problem, solve(problem, {.work_budget = 10'000'000}));
}

TEST_CASE("a stop request cancels the search") {
  std::stop_source source;  // NOLINT(misc-const-correctness): const only in libstdc++
  const Options options{.stop = source.get_token()};
  CHECK(solve(two_nodes(), options).outcome == Outcome::kOptimal);
  source.request_stop();
  CHECK_THROWS_AS(solve(two_nodes(), options), Cancelled);
}

// The message with which two_nodes() is refused after `spoil`.
std::string refusal(void (*spoil)(Problem&), const Options& options = {}) {
  Problem problem = two_nodes();
  spoil(problem);
  try {
    solve(problem, options);
  } catch (const BadInput& error) {
    return error.what();
  }
  return "accepted";
}

TEST_CASE("a malformed node is refused by number") {
  CHECK_THAT(refusal([](Problem& p) { p.nodes[1] = {}; }), mentions("node 1 has no options"));
  CHECK_THAT(refusal([](Problem& p) { p.nodes[1].usages = {1}; }),
             mentions("node 1 has 2 costs but 1 usages"));
  CHECK_THAT(refusal([](Problem& p) { p.nodes[0].costs[1] = -1; }),
             mentions("node 0 has a negative cost"));
  CHECK_THAT(refusal([](Problem& p) { p.nodes[0].usages[1] = -1; }),
             mentions("node 0 has a negative usage"));
  CHECK_THAT(refusal([](Problem& p) { p.nodes[1].live.end = 0; }), mentions("[1, 0)"));
}

TEST_CASE("a malformed edge is refused by number") {
  CHECK_THAT(refusal([](Problem& p) { p.edges[0].to = 2; }), mentions("edge 0 joins node 2"));
  CHECK_THAT(refusal([](Problem& p) { p.edges[0].from = -1; }), mentions("edge 0 joins node -1"));
  CHECK_THAT(refusal([](Problem& p) { p.tables[0].pop_back(); }), mentions("need 2 x 2"));
  CHECK_THAT(refusal([](Problem& p) { p.tables[0][3] = -1; }),
             mentions("edge 0 has a negative cost"));
}

TEST_CASE("a problem with too many costs is refused, however few tables it has") {
  const auto repeat_a_large_edge = [](Problem& p) {
    p.nodes.assign(2, {std::vector<Cost>(1000), std::vector<int64_t>(1000)});
    p.tables[0].resize(1'000'000);
    p.edges.assign(100'000, p.edges[0]);
  };
  CHECK_THAT(refusal(repeat_a_large_edge), mentions("at most 536870912"));
}

TEST_CASE("a senseless limit or option is refused by name") {
  const auto untouched = [](Problem&) {};
  CHECK_THAT(refusal([](Problem& p) { p.usage_limit = -1; }), mentions("usage_limit"));
  CHECK_THAT(refusal(untouched, {.work_budget = -1}), mentions("work_budget"));
  CHECK_THAT(refusal(untouched, {.tolerated_gap = -0.1}), mentions("tolerated_gap"));
  CHECK_THAT(refusal(untouched, {.tolerated_gap = std::nan("")}), mentions("tolerated_gap"));
  CHECK_THAT(refusal(untouched, {.searches = 0}), mentions("searches"));
  CHECK_THAT(refusal(untouched, {.table_limit = 0}), mentions("table_limit"));
}

}  // namespace
}  // namespace shardplan::solver::testing
