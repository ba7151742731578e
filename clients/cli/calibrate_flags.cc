// The flags of calibrate.
#include <memory>

#include "clients/cli/flags.h"

namespace shardplan::cli {

void add_calibrate(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "calibrate", "Fit a cluster's links to nccl-tests", common);
  const auto options = std::make_shared<CalibrateOptions>();
  command.add_option("FILE", options->logs, "The output of nccl-tests, or -")
      ->type_name("")
      ->required();
  command.add_option("--cluster", options->cluster, "The preset or cluster file to start from")
      ->type_name("CLUSTER")
      ->required();
  Section{command, "Options"}.add("-o,--output", "FILE", options->output, "Save the cluster file");
  const Section hints{command, "For runs that do not tell"};
  hints.add("--collective", "NAME", options->collective, "all-gather or all-to-all");
  hints.add("--ranks", "N", options->ranks, "How many took part");
  hints.add("--nodes", "N", options->nodes, "How many they were on");
  command.footer(R"(A run on one node fits the link inside it; a run on several, the link between.

Examples:
  shardplan calibrate one_node.txt two_nodes.txt --cluster h100:16x8 -o cluster.json)");
  command.callback([&common, options] { run_calibrate(common, *options); });
}

}  // namespace shardplan::cli
