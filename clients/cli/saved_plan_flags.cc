// The flags of diff, reprice, verify and export.
#include <memory>

#include "clients/cli/comparing_commands.h"
#include "clients/cli/flags.h"

namespace shardplan::cli {
namespace {

void add_diff(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "diff", "Compare two saved plans", common);
  const auto options = std::make_shared<DiffOptions>();
  add_plan_argument(command, "FIRST", options->first);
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
  add_plan_argument(command, "PLAN", options->plan);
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

void add_verify(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "verify", "Check a saved plan, and run it", common);
  const auto options = std::make_shared<VerifyOptions>();
  add_plan_argument(command, "PLAN", options->plan);
  Section{command, "Options"}.add("--seed", "N", options->seed, "Of the simulation's data (0)");
  command.footer(R"(A plan with faults gives exit status 2.

Examples:
  shardplan verify plan.json
  shardplan plan mlp.graph.json --cluster h100:1x4 -o - | shardplan verify -)");
  command.callback([&common, options] { run_verify(common, *options); });
}

void add_export(CLI::App& app, CommonOptions& common) {
  CLI::App& command = add_command(app, "export", "Write a plan in a framework's terms", common);
  const auto options = std::make_shared<ExportOptions>();
  add_plan_argument(command, "PLAN", options->plan);
  command.add_option("--to", options->target, "torch, mindspore, megatron or torchtitan")
      ->type_name("TARGET")
      ->required();
  const Section general{command, "Options"};
  general.add("-o,--output", "FILE", options->output, "Save it, rather than print it");
  general.add("--stage", "N", options->stage, "The pipeline stage, where each has its own file");
  command.footer(
      R"(A plan that the target cannot express gives exit status 3. `plan --for TARGET` finds one that it can.

Examples:
  shardplan export plan.json --to megatron
  shardplan export plan.json --to mindspore -o strategy.ckpt)");
  command.callback([&common, options] { run_export(common, *options); });
}

}  // namespace

void add_saved_plan_commands(CLI::App& app, CommonOptions& common) {
  add_diff(app, common);
  add_reprice(app, common);
  add_verify(app, common);
  add_export(app, common);
}

}  // namespace shardplan::cli
