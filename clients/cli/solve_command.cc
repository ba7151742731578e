// shardplan solve.
#include <chrono>

#include "base/errors.h"
#include "base/text.h"
#include "clients/cli/client.h"
#include "clients/cli/commands.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/progress_line.h"
#include "clients/cli/request_parts.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

// A longer list is for -o or --json.
constexpr int kMostStrategiesShown = 20;

v1::SolveRequest solve_request(const SolveOptions& options,
                               std::chrono::steady_clock::time_point start) {
  v1::SolveRequest request;
  check_outputs({{"-o", options.output}}, {{"PROBLEM", options.problem}});
  *request.mutable_file() = file_at(options.problem);
  if (options.work) request.set_work_budget(*options.work);
  if (options.searches) request.set_searches(*options.searches);
  request.set_tolerated_gap(options.gap.value_or(0));
  request.set_seed(options.seed.value_or(0));
  request.set_threads(options.threads.value_or(0));
  if (options.time_limit) request.set_time_limit_seconds(seconds_left(*options.time_limit, start));
  return request;
}

std::string proof_text(const v1::Solution& solution) {
  if (solution.optimal()) return "proven optimal";
  return fmt::format("proven within {} of the least", percent_text(solution.gap()));
}

v1::Solution solve_showing_progress(const Client& client, v1::SolveRequest request) {
  ProgressLine line;
  return client.solve(std::move(request), [&](const v1::Solution& best) {
    line.show(fmt::format("solving: cost {}, {}", best.cost(), proof_text(best)));
  });
}

std::string solution_report(const v1::Solution& solution, double seconds) {
  const std::string limit =
      solution.has_usage_limit() ? fmt::format("of {}", solution.usage_limit()) : "with no limit";
  const std::string strategies =
      solution.strategies_size() <= kMostStrategiesShown
          ? bracketed(solution.strategies())
          : fmt::format("for {} nodes; -o FILE or --json lists them", solution.strategies_size());
  return table_text(
      {{"Cost", fmt::format("{}, {}", solution.cost(), proof_text(solution))},
       {"Lower bound", solution.lower_bound()},
       {"Peak usage", fmt::format("{} {}", solution.peak_usage(), limit)},
       {"Strategies", strategies},
       {"Work", fmt::format("{} in {}{}", solution.work(), seconds_text(seconds),
                            solution.out_of_time() ? ", cut short by the time limit" : "")}});
}

}  // namespace

void run_solve(const CommonOptions& common, const SolveOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  const Client client(common.server);
  const v1::Solution solution = solve_showing_progress(client, solve_request(options, start));
  if (solution.forbidden_entries() > 0) {
    fmt::print(stderr, "shardplan: warning: the answer has {}, since none was found without\n",
               counted(solution.forbidden_entries(), "forbidden entry", "forbidden entries"));
  }
  if (options.output) write_file(*options.output, bracketed(solution.strategies()) + "\n");
  if (options.output == "-") return;
  print(common.json ? to_json(solution) : solution_report(solution, seconds_since(start)));
}

}  // namespace shardplan::cli
