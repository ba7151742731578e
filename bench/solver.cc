// What the solver gains from vector kernels and from a second core, on the same work.
#include <algorithm>
#include <cstdint>
#include <random>
#include <stdexcept>
#include <vector>

#include <hwy/targets.h>

#include "bench/report.h"
#include "planner/solver/solve.h"

namespace shardplan::bench {
namespace {

constexpr int kNodes = 3000;
constexpr int kHubs = 4;
constexpr int kLongestSkip = 300;
constexpr int kLongestLife = 600;
constexpr int kTablesPerShape = 4;
constexpr int kMostUsage = 1000;

// Nodes have 12, 16, 20 or 24 options.
constexpr int kNodeSizes = 4;
constexpr int options_at(int size) { return 12 + (4 * size); }

constexpr int64_t kSolverWork = 3'000'000'000;
constexpr int kSolverRounds = 3;

// Unlike the standard distributions, this draws the same numbers with any standard library.
int draw_below(std::mt19937& random, int bound) { return static_cast<int>(random() % bound); }

// Leaner options cost more, so that memory has a price.
solver::Node random_node(int index, int options, std::mt19937& random) {
  solver::Node node = {.costs = std::vector<solver::Cost>(options),
                       .usages = std::vector<int64_t>(options),
                       .live = {index, index + 1 + draw_below(random, kLongestLife)}};
  for (int option = 0; option < options; ++option) {
    node.usages[option] = draw_below(random, kMostUsage);
    node.costs[option] = kMostUsage - node.usages[option] + draw_below(random, 500);
  }
  return node;
}

// Like resharding, which is cheap between like layouts and dear between others.
std::vector<solver::Cost> random_table(int rows, int columns, std::mt19937& random) {
  constexpr int kLayouts = 6;
  std::vector<solver::Cost> table(static_cast<size_t>(rows) * columns);
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      table[(row * columns) + column] =
          draw_below(random, row % kLayouts == column % kLayouts ? 100 : 1000);
    }
  }
  return table;
}

// A chain with long skips and a few hubs, too wide to eliminate exactly. Edges share a few tables,
// as those of repeated layers do.
solver::Problem wide_problem() {
  std::mt19937 random(1);
  // Half of what random choices would hold, and less still of what the cheapest would.
  solver::Problem problem = {.usage_limit = (kLongestLife / 2) * (kMostUsage / 2) / 2};
  problem.tables.reserve(size_t{kNodeSizes} * kNodeSizes * kTablesPerShape);
  for (int shape = 0; shape < kNodeSizes * kNodeSizes; ++shape) {
    for (int table = 0; table < kTablesPerShape; ++table) {
      problem.tables.push_back(
          random_table(options_at(shape / kNodeSizes), options_at(shape % kNodeSizes), random));
    }
  }
  std::vector<int> sizes(kNodes);
  const auto join = [&](int from, int to) {
    const int shape = (sizes[from] * kNodeSizes) + sizes[to];
    problem.edges.push_back(
        {from, to, (shape * kTablesPerShape) + draw_below(random, kTablesPerShape)});
  };
  problem.nodes.reserve(kNodes);
  for (int node = 0; node < kNodes; ++node) {
    sizes[node] = draw_below(random, kNodeSizes);
    problem.nodes.push_back(random_node(node, options_at(sizes[node]), random));
    if (node > 0) join(node - 1, node);
    if (node <= kHubs) continue;
    if (node % 2 == 0) join(node - 2 - draw_below(random, std::min(kLongestSkip, node - 2)), node);
    if (node % 15 == 0) join(draw_below(random, kHubs), node);
  }
  return problem;
}

struct Setup {
  int64_t target = 0;  // of Highway
  int threads = 1;
  std::vector<double> seconds;
};

solver::Solution timed_solve(const solver::Problem& problem, Setup& setup) {
  solver::Solution solution;
  hwy::SetSupportedTargetsForTest(setup.target);
  setup.seconds.push_back(wall_seconds([&] {
    solution = solver::solve(problem, {.work_budget = kSolverWork, .threads = setup.threads});
  }));
  hwy::SetSupportedTargetsForTest(0);
  return solution;
}

bool same_answer(const solver::Solution& a, const solver::Solution& b) {
  return a.choices == b.choices && a.cost == b.cost && a.lower_bound == b.lower_bound &&
         a.work == b.work;
}

}  // namespace

void bench_speedups(Report& /*report*/) {
  const solver::Problem problem = wide_problem();
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();  // the best is first
  Setup plain = {.target = targets.back()};
  Setup vectors = {.target = targets.front()};
  Setup two_cores = {.target = targets.front(), .threads = 2};
  solver::Solution first;
  for (int round = 0; round < kSolverRounds; ++round) {  // in turns, so all meet the same noise
    for (Setup* setup : {&plain, &vectors, &two_cores}) {
      const solver::Solution solution = timed_solve(problem, *setup);
      if (solution.choices.empty()) throw std::runtime_error("the solver found no answer");
      if (first.choices.empty()) first = solution;
      if (!same_answer(solution, first)) {
        throw std::runtime_error(fmt::format("{} on {} threads gives another answer",
                                             hwy::TargetName(setup->target), setup->threads));
      }
    }
  }

  Report::heading(fmt::format("solve: {} nodes and {} edges; every run gives the same answer",
                              problem.nodes.size(), problem.edges.size()));
  Report::figure("work", static_cast<double>(first.work) / 1e9, "thousand million");
  for (const Setup* setup : {&plain, &vectors, &two_cores}) {
    Report::figure(fmt::format("wall time with {} kernels, threads = {}",
                               hwy::TargetName(setup->target), setup->threads),
                   median(setup->seconds), "s");
  }
  Report::figure("speed-up from vector kernels", median(plain.seconds) / median(vectors.seconds),
                 "x");
  Report::figure("speed-up from the second core",
                 median(vectors.seconds) / median(two_cores.seconds), "x");
}

}  // namespace shardplan::bench
