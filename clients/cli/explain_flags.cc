// The flags of explain.
#include <memory>

#include "clients/cli/explain_command.h"
#include "clients/cli/flags.h"
#include "clients/cli/why_not_words.h"

namespace shardplan::cli {
namespace {

// The pins are flags of the command itself, which mean something only beside --why-not.
std::optional<PinOptions> why_not_pins(const CLI::App& command, const PinOptions& pins) {
  const std::vector<const CLI::Option*> given = command.get_options(
      [](const CLI::Option* option) { return option->get_group() == "Pins" && !option->empty(); });
  if (command.count("--why-not") == 0) {
    if (given.empty()) return std::nullopt;
    refuse("{} would change the plan; to see what it costs, put --why-not before it",
           given.front()->get_name());
  }
  if (given.empty()) refuse("{}", kWhyNotUsage);
  return pins;
}

}  // namespace

void add_explain(CLI::App& app, CommonOptions& common) {
  CLI::App& command =
      add_command(app, "explain", "Say where a plan's time and memory go, and why", common);
  const auto options = std::make_shared<ExplainOptions>();
  add_plan_argument(command, "PLAN", options->plan);
  const Section general{command, "Options"};
  command.add_flag("--all", options->all, "List every collective, operator and pipeline position");
  general.add("--html", "FILE", options->html, "Save a page that needs no other file");
  general.add("--trace", "FILE", options->trace, "Save the predicted step, for Perfetto");

  const Section alternatives{command, "Alternatives"};
  alternatives.add("--detail", "NAME", options->detail,
                   "One operator (or parameter), and the layouts that lost");
  command.add_flag("--why-not")
      ->description("What the pins that follow would cost, or why they cannot work")
      ->group(alternatives.heading);
  command.add_flag("--runners-up", options->runners_up, "The next best ways to run the job")
      ->group(alternatives.heading);
  alternatives.add("--threads", "N", options->threads,
                   "Search on N threads; the answer is the same");

  const auto pins = std::make_shared<PinOptions>();
  add_pin_flags(command, *pins);
  command.remove_option(command.get_option("--strategy-file"));

  const Section elsewhere{command, "On another cluster"};
  elsewhere.add("--cluster", "CLUSTER", options->cluster,
                "A preset or a cluster file, with as many devices");
  elsewhere.add("--inter-node-gbps", "N", options->inter_node_gbps,
                "Gbit/s between nodes, per device");
  elsewhere.add("--memory-limit", "SIZE", options->memory_limit, "Per device, such as 70GiB");
  command.footer(R"(Examples:
  shardplan explain plan.json
  shardplan explain plan.json --why-not --tp 4 --zero 3
  shardplan explain plan.json --html report.html --trace step.json)");
  command.callback([&common, &command, options, pins] {
    options->why_not = why_not_pins(command, *pins);
    run_explain(common, *options);
  });
}

}  // namespace shardplan::cli
