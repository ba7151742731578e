#include "planner/export/mindspore/to_mindspore.h"

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "planner/export/mindspore/limits.h"
#include "planner/export/mindspore/names.h"
#include "planner/export/mindspore/primitives.h"
#include "planner/export/mindspore/python_module.h"
#include "planner/export/mindspore/runs.h"

namespace shardplan {
namespace {

// MindSpore names a node by its first parameter, so the file has no others.
void add_nodes(StrategyFile& file, const Graph& graph,
               const std::vector<ShardedPrimitive>& primitives, int stage) {
  std::map<std::string, IntegerLists> written;
  for (const ShardedPrimitive& sharded : primitives) {
    if (sharded.stage != stage || sharded.primitive.empty() || !sharded.first_parameter) continue;
    NodeStrategy node = {
        .name = sharded.primitive + "_" + graph.tensors[*sharded.first_parameter].name,
        .stage = stage,
        .counts = counts_of(sharded.inputs)};
    const auto [known, is_new] = written.try_emplace(node.name, node.counts);
    if (known->second != node.counts) {
      throw NoSolution(
          fmt::format("operator {} is split unlike another that a strategy file also calls {}; a "
                      "module (-o NAME.py) can hold both",
                      in_quotes(sharded.name), in_quotes(node.name)));
    }
    if (is_new) file.nodes.push_back(std::move(node));
  }
}

void add_slicings(StrategyFile& file, const Plan& plan, const ParameterSharding& sharding,
                  int stage, const std::string& prefix) {
  for (const ShardedParameter& parameter : sharding.parameters) {
    if (!std::ranges::binary_search(parameter.stages, stage)) continue;
    const Tensor& tensor = plan.graph.tensors[parameter.tensor];
    if (tensor.name.find('-') != std::string::npos) {
      throw NoSolution(fmt::format(
          "parameter {} has a \"-\" in its name, which in a strategy file ends a stage's number",
          in_quotes(tensor.name)));
    }
    ParameterSlicing& slicing =
        file.parameters.emplace_back(slicing_of(runs_of(parameter.layout, plan.device_matrix),
                                                devices_in_stage(plan), parameter.shard_size));
    slicing.name = prefix + tensor.name;
    slicing.shape = tensor.shape;
  }
}

// Of one stage, or of all as merge_pipeline_strategys joins them.
StrategyFile strategy_file_of(const Plan& plan, const std::vector<ShardedPrimitive>& primitives,
                              const ParameterSharding& sharding, std::optional<int> only) {
  StrategyFile file;
  const bool is_merged = !only && plan.degrees.pp > 1;
  for (int stage = 0; stage < plan.degrees.pp; ++stage) {
    if (only.value_or(stage) != stage) continue;
    add_nodes(file, plan.graph, primitives, stage);
    add_slicings(file, plan, sharding, stage, is_merged ? fmt::format("{}-", stage) : "");
  }
  return file;
}

template <typename Predicate>
std::vector<std::string> names_where(const std::vector<ShardedPrimitive>& primitives,
                                     Predicate holds) {
  std::vector<std::string> names;
  for (const ShardedPrimitive& sharded : primitives) {
    if (holds(sharded)) names.push_back(sharded.name);
  }
  return names;
}

std::vector<std::string> strategy_file_notes(const std::vector<ShardedPrimitive>& primitives) {
  std::vector<std::string> notes = {
      "a strategy file has the parameters and the operators that read them; export to a name that "
      "ends in .py for the other operators and the settings"};
  const auto misplaced = names_where(primitives, [](const ShardedPrimitive& sharded) {
    return sharded.first_parameter && !sharded.counts_suffice;
  });
  if (!misplaced.empty()) {
    notes.push_back(fmt::format(
        "the file's layouts hold for checkpoints, but only the module's Layouts put these "
        "operators on the plan's devices: {}",
        some_names(misplaced)));
  }
  return notes;
}

std::vector<std::string> module_notes(const Plan& plan,
                                      const std::vector<ShardedPrimitive>& primitives) {
  std::vector<std::string> notes;
  const auto composite = names_where(
      primitives, [](const ShardedPrimitive& sharded) { return sharded.primitive.empty(); });
  if (!composite.empty()) {
    notes.push_back(fmt::format(
        "these operators are no single primitive, so shard their parts by the layouts in "
        "OPERATORS: {}",
        some_names(composite)));
  }
  const auto synchronized = names_where(primitives, [](const ShardedPrimitive& sharded) {
    return sharded.primitive == "BatchNorm" &&
           split_axes(sharded.inputs[0]) != split_axes(sharded.inputs[1]);
  });
  if (!synchronized.empty()) {
    notes.push_back(fmt::format("these norms need the statistics of all devices' samples: {}",
                                some_names(synchronized)));
  }
  if (plan.degrees.pp > 1) {
    notes.emplace_back(
        "set each cell's pipeline_stage from BLOCKS, and wrap the network in "
        "mindspore.parallel.nn.Pipeline with MICRO_BATCHES");
  } else if (plan.micro_batches > 1) {
    notes.emplace_back(
        "wrap the network in mindspore.parallel.nn.GradAccumulation with MICRO_BATCHES");
  }
  if (plan.degrees.recompute != Recompute::kNone) {
    notes.emplace_back("call recompute() on the cells that BLOCKS marks, or on their attention");
  }
  notes.emplace_back(
      "MindSpore chooses its own collectives between layouts, and when to gather weights; the "
      "predicted time and memory are for the plan's");
  return notes;
}

}  // namespace

Export to_mindspore(const Plan& plan, const ExportOptions& options) {
  const bool is_module = options.file_name.ends_with(".py");
  if (options.stage && is_module) refuse("stage (--stage): one module serves all stages");
  if (options.stage && (*options.stage < 0 || *options.stage >= plan.degrees.pp)) {
    refuse("stage (--stage): {} is outside 0 to {}", *options.stage, plan.degrees.pp - 1);
  }
  check_mindspore_operators(plan);
  const ParameterSharding sharding = mindspore_parameters(plan);
  const std::vector<ShardedPrimitive> primitives = sharded_primitives(plan);
  if (is_module) {
    return {.content = mindspore_module(plan, primitives, sharding),
            .notes = module_notes(plan, primitives)};
  }
  StrategyFile file = strategy_file_of(plan, primitives, sharding, options.stage);
  Export exported = {.notes = strategy_file_notes(primitives)};
  if (options.file_name.empty() || options.file_name.ends_with(".json")) {
    exported.content = strategy_json(file);
  } else {
    exported.is_binary = true;
    exported.strategy_file = std::move(file);
  }
  return exported;
}

}  // namespace shardplan
