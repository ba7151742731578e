#include "server/solving.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include <fmt/format.h>

#include "base/cores.h"
#include "base/within.h"
#include "planner/solver/contest_file.h"
#include "planner/solver/solve.h"
#include "server/sources.h"
#include "server/time_limit.h"
#include "server/wire.h"

namespace shardplan {
namespace {

solver::Options read_solver_options(const v1::SolveRequest& request, Instant arrival) {
  solver::Options options{.tolerated_gap = request.tolerated_gap(),
                          .last_resort = true,
                          .seed = request.seed(),
                          .threads = std::min(request.threads(), available_cores())};
  if (request.has_time_limit_seconds()) {
    options.deadline = deadline_after(arrival, request.time_limit_seconds());
    options.work_budget = solver::kUnlimitedWork;
  }
  if (request.has_work_budget()) {
    options.work_budget = std::min(request.work_budget(), solver::kUnlimitedWork);
  }
  if (request.has_searches()) options.searches = request.searches();

  if (options.work_budget < 0) {
    refuse("work_budget (--work) must be 0 or more, not {}", options.work_budget);
  }
  if (std::isnan(options.tolerated_gap) || options.tolerated_gap < 0 || options.tolerated_gap > 1) {
    refuse("tolerated_gap (--gap) must be a fraction from 0 to 1, not {}", options.tolerated_gap);
  }
  if (options.searches < 1 || options.searches > solver::kMostSearches) {
    refuse("searches (--searches) must be from 1 to {}, not {}", solver::kMostSearches,
           options.searches);
  }
  if (options.threads < 0) refuse("threads must be 0 or more, not {}", options.threads);
  return options;
}

solver::Problem read_problem_message(const v1::Problem& message) {
  const auto read_node = [](const v1::Problem::Node& node) {
    return solver::Node{
        to_vector(node.costs()), to_vector(node.usages()), {node.begin(), node.end()}};
  };
  const auto read_edge = [](const v1::Problem::Edge& edge) {
    return solver::Edge{edge.source(), edge.target(), edge.table()};
  };
  const auto read_table = [](const v1::Problem::Table& table) { return to_vector(table.costs()); };
  solver::Problem problem{.nodes = to_vector(message.nodes(), read_node),
                          .edges = to_vector(message.edges(), read_edge),
                          .tables = to_vector(message.tables(), read_table)};
  if (message.has_usage_limit()) problem.usage_limit = message.usage_limit();
  return problem;
}

solver::Problem take_problem(v1::SolveRequest& request, const std::stop_token& stop) {
  solver::Problem problem = request.has_file()
                                ? solver::read_problem(request.file().content(), stop)
                                : read_problem_message(request.problem());
  request.clear_source();
  return problem;
}

v1::Solution write_solution(const solver::Solution& solution, const solver::Problem& problem,
                            bool with_strategies) {
  v1::Solution message;
  if (with_strategies) fill(message.mutable_strategies(), solution.choices);
  message.set_cost(fmt::format("{}", solution.cost));
  message.set_lower_bound(fmt::format("{}", solution.lower_bound));
  if (solution.cost > 0) {
    message.set_gap(static_cast<double>(solution.cost - solution.lower_bound) /
                    static_cast<double>(solution.cost));
  }
  message.set_optimal(solution.outcome == solver::Outcome::kOptimal);
  message.set_peak_usage(solution.peak_usage);
  message.set_forbidden_entries(solution.forbidden_entries);
  message.set_work(solution.work);
  message.set_out_of_time(solution.out_of_time);
  if (problem.usage_limit) message.set_usage_limit(*problem.usage_limit);
  return message;
}

}  // namespace

v1::Solution answer_solve(v1::SolveRequest request, Instant arrival, const std::stop_token& stop,
                          const std::function<void(v1::Solution)>& on_progress) {
  solver::Options options = read_solver_options(request, arrival);
  options.stop = stop;
  if (!request.has_file() && !request.has_problem()) refuse("give a file or a problem to solve");
  return within(label_of(request.file(), "problem"), [&] {
    const solver::Problem problem = take_problem(request, stop);
    if (on_progress) {
      options.on_progress = [&](const solver::Solution& best) {
        on_progress(write_solution(best, problem, request.progress_with_strategies()));
      };
    }
    const solver::Solution solution = solver::solve(problem, options);
    if (solution.choices.size() != problem.nodes.size()) {
      throw NoSolution("the search found no strategies within the usage limit");
    }
    return write_solution(solution, problem, /*with_strategies=*/true);
  });
}

}  // namespace shardplan
