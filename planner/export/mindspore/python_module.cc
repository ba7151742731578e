#include "planner/export/mindspore/python_module.h"

#include <array>
#include <map>
#include <string_view>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

namespace shardplan {
namespace {

constexpr std::string_view kModuleHead =
    R"py("""A shardplan plan, for MindSpore's semi-automatic parallelism.

Call shard() on each primitive, mark_parameters() on the network before making its optimizer, and
configure() on its AutoParallel. A layout has, for each dimension, the axes that split it.
"""

from mindspore.parallel import Layout

)py";

constexpr std::string_view kModuleFunctions = R"py(

def layout(dims):
    """The Layout for an entry of the tables."""
    return Layout(tuple(AXES.values()), tuple(AXES))(*dims)


def shard(primitive, name):
    """Gives the primitive the strategy of the plan's operator `name`, and returns it."""
    operator = OPERATORS[name]
    if operator["counts_suffice"]:
        primitive.shard(operator["strategy"])
    else:
        primitive.shard(tuple(layout(dims) for dims in operator["inputs"]))
    return primitive


def mark_parameters(network):
    """Says which parameters the optimizer shards. They must have the plan's names."""
    parameters = {parameter.name: parameter for parameter in network.get_parameters()}
    missing = [name for name in PARAMETERS if name not in parameters]
    if missing:
        raise KeyError(f"the network lacks the plan's parameters {missing}")
    for name, parameter in parameters.items():
        parameter.parallel_optimizer = name in PARAMETERS and PARAMETERS[name]["shard_size"] > 1


def configure(parallel):
    """Sets up an AutoParallel(network, "semi_auto"), and returns it."""
    if INPUTS:
        parallel.dataset_strategy(tuple(layout(dims) for dims in INPUTS.values()))
    if OPTIMIZER_LEVEL:
        parallel.hsdp(OPTIMIZER_SHARD_SIZE, threshold=0, optimizer_level=OPTIMIZER_LEVEL)
    if STAGES > 1:
        parallel.pipeline(STAGES, interleave=VIRTUAL_STAGES > 1, scheduler="1f1b")
    return parallel
)py";

constexpr std::array<std::string_view, 3> kRecomputeWords = {"none", "selective", "full"};

// A JSON string is a Python string too.
std::string python_string(const std::string& text) { return nlohmann::json(text).dump(); }

template <typename Item, typename Write>
std::string python_tuple(const std::vector<Item>& items, Write write) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const Item& item : items) texts.push_back(write(item));
  return fmt::format("({}{})", fmt::join(texts, ", "), texts.size() == 1 ? "," : "");
}

template <typename Integer>
std::string python_integers(const std::vector<Integer>& values) {
  return python_tuple(values, [](Integer value) { return std::to_string(value); });
}

std::string python_layout(const Layout& layout, const DeviceMatrix& matrix) {
  const auto axis = [&](const Cut& cut) { return python_string(matrix.axes[cut.axis].name); };
  return python_tuple(layout.dims, [&](const Cuts& cuts) {
    if (cuts.empty()) return python_string("None");
    return cuts.size() == 1 ? axis(cuts[0]) : python_tuple(cuts, axis);
  });
}

std::string settings_text(const Plan& plan, const ParameterSharding& sharding) {
  std::vector<std::string> axes;
  for (int axis = 1; axis < count(plan.device_matrix.axes); ++axis) {
    const auto& [name, size] = plan.device_matrix.axes[axis];
    axes.push_back(fmt::format("{}: {}", python_string(name), size));
  }
  return fmt::format(
      "DEVICES = {}\nSTAGES = {}\nVIRTUAL_STAGES = {}\nAXES = {{{}}}  # of one stage\n"
      "GLOBAL_BATCH = {}\nMICRO_BATCHES = {}\nOPTIMIZER_LEVEL = {}\nOPTIMIZER_SHARD_SIZE = {}\n",
      device_count(plan.device_matrix), plan.degrees.pp, plan.degrees.virtual_stages,
      fmt::join(axes, ", "), plan.job.global_batch, plan.micro_batches,
      sharding.level == 0 ? "None" : fmt::format("\"level{}\"", sharding.level),
      sharding.shard_size);
}

std::string inputs_text(const Plan& plan) {
  std::map<TensorId, Layout> inputs;
  for (const Stage& stage : plan.stages) {
    for (const auto& [id, layout] : stage.loaded) {
      if (plan.graph.tensors[id].kind == TensorKind::kInput) inputs.try_emplace(id, layout);
    }
  }
  std::string text = "\nINPUTS = {\n";
  for (const auto& [id, layout] : inputs) {
    text += fmt::format("    {}: {},\n", python_string(plan.graph.tensors[id].name),
                        python_layout(layout, plan.device_matrix));
  }
  return text + "}\n";
}

std::string blocks_text(const Plan& plan) {
  std::string text = "\nBLOCKS = [\n";
  for (int stage = 0; stage < count(plan.stages); ++stage) {
    for (const Block& block : plan.stages[stage].blocks) {
      if (block.instructions.empty()) continue;
      text += fmt::format(
          "    {{\"name\": {}, \"first\": {}, \"last\": {}, \"stage\": {}, \"recompute\": "
          "\"{}\"}},\n",
          python_string(block.name),
          python_string(plan.graph.operators[block.instructions.front().op].name),
          python_string(plan.graph.operators[block.instructions.back().op].name),
          stage % plan.degrees.pp, kRecomputeWords.at(static_cast<size_t>(block.recompute)));
    }
  }
  return text + "]\n";
}

std::string parameters_text(const Plan& plan, const ParameterSharding& sharding) {
  std::string text = "\nPARAMETERS = {\n";
  for (const ShardedParameter& parameter : sharding.parameters) {
    text += fmt::format("    {}: {{\"layout\": {}, \"shard_size\": {}, \"stages\": {}}},\n",
                        python_string(plan.graph.tensors[parameter.tensor].name),
                        python_layout(parameter.layout, plan.device_matrix), parameter.shard_size,
                        python_integers(parameter.stages));
  }
  return text + "}\n";
}

std::string operators_text(const Plan& plan, const std::vector<ShardedPrimitive>& primitives) {
  const auto layout = [&](const Layout& one) { return python_layout(one, plan.device_matrix); };
  std::string text = "\nOPERATORS = {\n";
  for (const ShardedPrimitive& sharded : primitives) {
    text += fmt::format(
        "    {}: {{\n"
        "        \"primitive\": {}, \"stage\": {}, \"strategy\": {}, \"counts_suffice\": {},\n"
        "        \"inputs\": {}, \"outputs\": {},\n"
        "    }},\n",
        python_string(sharded.name),
        sharded.primitive.empty() ? "None" : python_string(sharded.primitive), sharded.stage,
        python_tuple(counts_of(sharded.inputs), python_integers<int64_t>),
        sharded.counts_suffice ? "True" : "False", python_tuple(sharded.inputs, layout),
        python_tuple(sharded.outputs, layout));
  }
  return text + "}\n";
}

}  // namespace

std::string mindspore_module(const Plan& plan, const std::vector<ShardedPrimitive>& primitives,
                             const ParameterSharding& sharding) {
  return fmt::format("{}{}{}{}{}{}{}", kModuleHead, settings_text(plan, sharding),
                     inputs_text(plan), blocks_text(plan), parameters_text(plan, sharding),
                     operators_text(plan, primitives), kModuleFunctions);
}

}  // namespace shardplan
