// The flags of solve.
#include <memory>

#include "clients/cli/flags.h"

namespace shardplan::cli {

void add_solve(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "solve", "Run the strategy solver on a problem", common);
  const auto options = std::make_shared<SolveOptions>();
  command.add_option("PROBLEM", options->problem, "IOPDDL contest JSON, plain or gzipped, or -")
      ->type_name("")
      ->required();
  Section{command, "Options"}.add("-o,--output", "FILE", options->output,
                                  "Save the strategies as a list");
  const Section limits{command, "When to stop"};
  limits.add("--time-limit", "SECONDS", options->time_limit, "For the whole command");
  limits.add("--work", "N", options->work, "Table entries to visit (10^10 without a time limit)");
  limits.add("--gap", "FRACTION", options->gap, "Once the cost is proven this near the least (0)");
  const Section search{command, "Search"};
  search.add("--seed", "N", options->seed, "Of its random choices (0)");
  search.add("--searches", "N", options->searches, "Run N side by side, sharing their finds (2)");
  search.add("--threads", "N", options->threads, "Run them on N threads; by default one per core");
  command.footer(R"(The answer is the same on every run, unless the time limit cuts it short.

Examples:
  shardplan solve attention.problem.json
  shardplan solve problem.json.gz --time-limit 10 -o strategies.txt)");
  command.callback([&common, options] { run_solve(common, *options); });
}

}  // namespace shardplan::cli
