// The flags of diff and reprice.
#include <memory>

#include "clients/cli/comparing_commands.h"
#include "clients/cli/flags.h"

namespace shardplan::cli {
namespace {

void add_diff(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "diff", "Compare two saved plans", common);
  const auto options = std::make_shared<DiffOptions>();
  command.add_option("FIRST", options->first, "A file that `plan -o` saved, or -")
      ->type_name("")
      ->required();
  command.add_option("SECOND", options->second, "Another")->type_name("")->required();
  command.add_flag("--all", options->all, "List every change");
  command.footer(R"(Examples:
  shardplan diff plan.json mine.json
  shardplan reprice plan.json --cluster b200:2x8 -o - | shardplan diff plan.json -)");
  command.callback([&common, options] { run_diff(common, *options); });
}

void add_reprice(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "reprice", "Price a saved plan on another cluster", common);
  const auto options = std::make_shared<RepriceOptions>();
  command.add_option("PLAN", options->plan, "A file that `plan -o` saved, or -")
      ->type_name("")
      ->required();
  const Section general{command, "Options"};
  general.add("-o,--output", "FILE", options->output, "Save the plan as JSON");
  general.add("--cluster", "CLUSTER", options->cluster,
              "With as many devices; by default the plan's own");
  general.add("--inter-node-gbps", "N", options->inter_node_gbps,
              "Gbit/s between nodes, per device");
  general.add("--memory-limit", "SIZE", options->memory_limit, "Per device, such as 70GiB");
  command.footer(R"(The layouts, stages and recomputation stay as they are, whether or not they fit.

Examples:
  shardplan reprice plan.json --cluster a100-80gb:4x4
  shardplan reprice plan.json --inter-node-gbps 100 -o slow.json)");
  command.callback([&common, options] { run_reprice(common, *options); });
}

}  // namespace

void add_comparing_commands(CLI::App& app, CommonOptions& common) {
  add_diff(app, common);
  add_reprice(app, common);
}

}  // namespace shardplan::cli
