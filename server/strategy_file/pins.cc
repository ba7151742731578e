#include "server/strategy_file/pins.h"

#include <algorithm>

#include "base/text.h"
#include "base/within.h"
#include "planner/export/mindspore/pinning.h"
#include "server/sources.h"
#include "server/strategy_file/encoding.h"

namespace shardplan {
namespace {

constexpr std::string_view kFilesLabel = "strategy_files (--strategy-file)";

WantedSplits read_strategy_files(const v1::PlanRequest& request, const Graph& graph,
                                 std::vector<std::string>& warnings, const std::stop_token& stop) {
  WantedSplits wanted;
  for (const v1::File& file : request.strategy_files()) {
    throw_if_stopped(stop);
    const std::string label = label_of(file, "strategy file");
    std::vector<std::string> own;
    within(label, [&] {
      add_strategy_file(wanted, parse_strategy_file(file.content(), own, stop), graph, own);
    });
    for (const std::string& warning : own)
      warnings.push_back(fmt::format("{}: {}", label, warning));
  }
  return wanted;
}

FilePins file_pins(const Pins& pins, WantedSplits& wanted, const Graph& graph, const Job& job) {
  const int64_t devices = device_count(job.cluster);
  settle_wanted(wanted, graph, devices, pins.pp);
  const int64_t batch = job.global_batch > 0 ? job.global_batch : batch_length(graph).value_or(1);
  return pins_for(wanted, graph,
                  {pins.dp, pins.tp, pins.shard_degree, pins.cp.value_or(1), pins.zero, batch});
}

// Where the user's own pins match too, they win.
Pins with_layouts(Pins pins, const std::vector<std::pair<std::string, std::string>>& added) {
  std::vector<LayoutPin> layouts;
  layouts.reserve(added.size());
  for (const auto& [glob, layout] : added) layouts.push_back({glob, layout});
  pins.layouts.insert(pins.layouts.begin(), layouts.begin(), layouts.end());
  return pins;
}

// tp is left to follow from the others, because its pin would allow only classic layouts.
Pins with_file_pins(Pins pins, const FilePins& found, int64_t pp) {
  pins.pp = pp;
  pins.dp = found.dp;
  pins.tp_outermost = found.tp_outermost;
  pins.cp = pins.cp.value_or(1);
  pins.ep = pins.ep.value_or(1);
  pins.shard_degree = pins.shard_degree.value_or(found.shard_degree.value_or(found.dp));
  pins.zero_is_implied = pins.zero != found.zero;
  pins.zero = found.zero;
  return with_layouts(std::move(pins), found.layouts);
}

// MindSpore allows strategies that the search does not weigh. Then it chooses all operators' own,
// and those that differ from the files are named.
Plan plan_with_outputs(const Pins& pins, const FilePins& found,
                       const std::function<Plan(const Pins&)>& make,
                       std::vector<std::string>& warnings) {
  try {
    if (!found.outputs.empty()) return make(with_layouts(pins, found.outputs));
  } catch (const BadInput& error) {
    warnings.push_back(
        fmt::format("the strategy files pin no operator's output: {}", error.what()));
  }
  return make(pins);
}

// The plan shows whether the user's own pins agree with the files.
void check_layout_pins_agree(const std::vector<LayoutPin>& pins, const WantedSplits& wanted,
                             const Plan& plan) {
  for (const Stage& stage : plan.stages) {
    for (const StoredParameter& parameter : stage.parameters) {
      const auto found = wanted.parameters.find(parameter.tensor);
      if (found == wanted.parameters.end()) continue;
      const DimRuns stored = runs_of(parameter.stored, plan.device_matrix);
      if (stored == found->second.read || stored == found->second.held) continue;
      const Tensor& tensor = plan.graph.tensors[parameter.tensor];
      for (const LayoutPin& pin : pins) {
        const auto matches = [&](const std::string& name) { return matches_glob(pin.glob, name); };
        if (!matches(tensor.name) && std::ranges::none_of(tensor.aliases, matches)) continue;
        refuse("pin {} stores {} as {}, which conflicts with the strategy files",
               in_quotes(pin.glob), in_quotes(tensor.name),
               to_text(parameter.stored, plan.device_matrix));
      }
    }
  }
}

}  // namespace

Plan plan_with_strategy_files(const v1::PlanRequest& request, const Graph& graph, const Job& job,
                              const Pins& pins, const std::function<Plan(const Pins&)>& make,
                              const std::stop_token& stop) {
  if (request.strategy_files().empty()) return make(pins);
  check_job(job);
  check_pins(pins, job);
  std::vector<std::string> warnings;
  WantedSplits wanted = read_strategy_files(request, graph, warnings, stop);
  const FilePins found = within(kFilesLabel, [&] { return file_pins(pins, wanted, graph, job); });
  const Pins all = with_file_pins(pins, found, device_count(job.cluster) / wanted.stage_devices);
  Plan plan = within(fmt::format("with the pins of {}", kFilesLabel),
                     [&] { return plan_with_outputs(all, found, make, warnings); });
  check_layout_pins_agree(pins.layouts, wanted, plan);
  const std::vector<std::string> differences = differences_from(wanted, plan);
  warnings.insert(warnings.end(), differences.begin(), differences.end());
  plan.warnings.insert(plan.warnings.begin(), warnings.begin(), warnings.end());
  return plan;
}

Pins with_tp_of_files(const v1::PlanRequest& request, const Job& job, Pins pins) {
  if (request.strategy_files().empty()) return pins;
  pins.tp =
      device_count(job.cluster) / (pins.dp.value_or(1) * pins.cp.value_or(1) * pins.pp.value_or(1));
  return pins;
}

}  // namespace shardplan
