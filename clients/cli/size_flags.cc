// The flags of size.
#include <memory>

#include "clients/cli/flags.h"
#include "clients/cli/size_command.h"

namespace shardplan::cli {

void add_size(CLI::App& app, CommonOptions& common) {
  CLI::App& command =
      add_command(app, "size", "Find the fewest nodes that fit, and what more give", common);
  const auto options = std::make_shared<SizeOptions>();
  const Section nodes{command, "Nodes"};
  auto* device = nodes.add("--device", "NAME", options->device, "A preset, such as h100");
  auto* devices = nodes.add("--devices-per-node", "N", options->devices_per_node, "By default 8");
  nodes.add("--cluster", "CLUSTER", options->cluster, "Or a cluster to take the node from")
      ->excludes(device)
      ->excludes(devices);
  nodes.add("--nodes", "N,N", options->nodes, "The sizes to show; by default powers of two");
  nodes.add("--max-nodes", "N", options->max_nodes, "Try no more (2048)");
  add_job_flags(command, options->planning);
  add_pin_flags(command, options->planning.pins);
  command.remove_option(command.get_option("--strategy-file"));  // it is for one number of devices
  command.footer(R"(Examples:
  shardplan size config.json --device h100 --global-batch 1024 --seq-len 8192
  shardplan size config.json --cluster cluster.json --global-batch 512 --tp 4 --nodes 6,12,24)");
  command.callback([&common, options] { run_size(common, *options); });
}

}  // namespace shardplan::cli
