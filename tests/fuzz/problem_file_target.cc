// A problem file, plain or gzipped, which is then solved on a small budget.
#include <algorithm>

#include "planner/solver/contest_file.h"
#include "planner/solver/gzip.h"
#include "planner/solver/solve.h"
#include "server/planning.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/target.h"
#include "tests/support/examples.h"

namespace shardplan::fuzz {
namespace {

std::vector<std::string> problem_seeds() {
  constexpr size_t kLongestSeed = 4000;
  const std::string example = example_text("attention.problem.json");
  std::vector<std::string> seeds = {
      example, solver::gzip(example),
      solver::gzip(example.substr(0, 100)) + solver::gzip(example.substr(100))};
  for (v1::PlanRequest request : small_requests()) {
    if (!request.model().has_graph()) continue;
    request.set_problem_format(v1::PROBLEM_FORMAT_JSON);
    may_refuse([&] {
      const std::string problem = answer_plan(request).problem();
      if (problem.size() <= kLongestSeed) seeds.push_back(problem);
    });
  }
  return seeds;
}

solver::Wide cost_of(const solver::Problem& problem, const std::vector<int>& choices) {
  solver::Wide cost = 0;
  for (size_t node = 0; node < choices.size(); ++node) {
    cost += problem.nodes[node].costs.at(choices[node]);
  }
  for (const solver::Edge& edge : problem.edges) {
    const size_t row = choices[edge.from] * problem.nodes[edge.to].costs.size();
    cost += problem.tables[edge.table].at(row + choices[edge.to]);
  }
  return cost;
}

// Usage rises only where a node's interval begins.
solver::Wide peak_of(const solver::Problem& problem, const std::vector<int>& choices) {
  solver::Wide peak = 0;
  for (const solver::Node& starting : problem.nodes) {
    const int64_t time = starting.live.begin;
    solver::Wide usage = 0;
    for (size_t index = 0; index < choices.size(); ++index) {
      const solver::Node& node = problem.nodes[index];
      if (node.live.begin <= time && time < node.live.end) usage += node.usages.at(choices[index]);
    }
    peak = std::max(peak, usage);
  }
  return peak;
}

void check_problem_file(const std::string& input) {
  constexpr size_t kMostBytes = size_t{1} << 20;
  const solver::Problem problem = solver::read_problem(input, {}, kMostBytes);
  // A small table limit sends even small problems to the wide search.
  const solver::Solution solution =
      solver::solve(problem, {.work_budget = 100'000,
                              .last_resort = input.size() % 3 != 0,
                              .table_limit = input.size() % 2 == 0 ? 4 : 1 << 16});
  if (!solution.choices.empty()) {
    expect(solution.cost == cost_of(problem, solution.choices), "the cost is that of the choices");
    expect(solution.lower_bound <= solution.cost, "the bound is below the cost");
    expect(!problem.usage_limit || peak_of(problem, solution.choices) <= *problem.usage_limit,
           "the choices fit");
  }
  const std::string text = solver::write_problem(problem);
  must_accept([&] {
    expect(solver::write_problem(solver::read_problem(text)) == text,
           "the problem reads back as it was");
  });
}

}  // namespace

Target problem_file_target() { return {"problem_file", problem_seeds, check_problem_file}; }

}  // namespace shardplan::fuzz
