// Matches a strategy file's items to a graph's parameters, and compares a plan with them.
#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/within.h"
#include "planner/export/mindspore/names.h"
#include "planner/export/mindspore/pinning.h"
#include "planner/export/mindspore/primitives.h"

namespace shardplan {
namespace {

using ParametersByName = std::map<std::string, TensorId, std::less<>>;

ParametersByName parameters_by_name(const Graph& graph) {
  ParametersByName ids;
  for (TensorId id = 0; id < count(graph.tensors); ++id) {
    const Tensor& tensor = graph.tensors[id];
    if (tensor.kind != TensorKind::kParameter) continue;
    ids[tensor.name] = id;
    for (const std::string& alias : tensor.aliases) ids.try_emplace(alias, id);
  }
  return ids;
}

std::optional<TensorId> id_named(const ParametersByName& ids, std::string_view name) {
  const auto found = ids.find(name);
  return found == ids.end() ? std::nullopt : std::optional(found->second);
}

// A scoped node is taken to read the weight or the bias of the cell that it lies in.
std::optional<TensorId> parameter_of_node(const ParametersByName& ids, std::string_view node) {
  if (!node.starts_with("Default/")) return id_named(ids, node.substr(node.find('_') + 1));
  const std::string_view primitive = primitive_of_node(node);
  const bool reads_weight =
      primitive.ends_with("MatMul") || primitive.starts_with("Conv") || primitive == "Gather";
  if (!reads_weight && primitive != "BiasAdd") return std::nullopt;
  const std::vector<std::string_view> scopes = split_text(node, '/');
  std::string name = reads_weight ? "weight" : "bias";
  std::optional<TensorId> longest;
  for (int scope = count(scopes) - 2; scope > 0; --scope) {
    name.insert(0, std::string(scopes[scope].substr(0, scopes[scope].find('-'))) + ".");
    if (const auto id = id_named(ids, name)) longest = id;
  }
  return longest;
}

void check_divides(const DimRuns& dims, const Shape& shape) {
  if (dims.size() != shape.size()) {
    refuse("it has {} dimensions, but the model's has the shape {}", dims.size(),
           shape_text(shape));
  }
  for (int dim = 0; dim < count(shape); ++dim) {
    if (shape[dim] % parts_of(dims[dim]) == 0) continue;
    refuse("{} parts do not divide dimension {} of the model's shape {}", parts_of(dims[dim]), dim,
           shape_text(shape));
  }
}

WantedParameter wanted_of(const ParameterSlicing& slicing, const Shape& shape) {
  if (slicing.shape.value_or(shape) != shape) {
    refuse("its shape is {}, but the model's is {}", shape_text(slicing.shape.value_or(shape)),
           shape_text(shape));
  }
  const std::set<int64_t> lengths(slicing.manual_split.begin(), slicing.manual_split.end());
  if (lengths.size() > 1 || slicing.field != 0) {
    refuse("no layout has its manual split (param_split_shape or field)");
  }
  const DimRuns read = runs_of(slicing);
  check_divides(read, shape);
  const int64_t devices = product(slicing.device_matrix);
  const int64_t holders = parts_of(copy_runs(read, devices));
  if (slicing.shard_size < -1) refuse("opt_weight_shard_size is {}", slicing.shard_size);
  int64_t size = slicing.shard_size == -1 ? holders : std::min(slicing.shard_size, holders);
  if (size == 0 || slicing.shard_step == 0) size = 1;
  const std::optional<DimRuns> held = optimizer_sharded(read, devices, size);
  if (!held) {
    refuse("opt_weight_shard_size {} does not suit the {} holders of a slice", size, holders);
  }
  check_divides(*held, shape);
  return {.read = read, .held = *held};
}

void add_slicing(WantedSplits& wanted, const ParameterSlicing& slicing, TensorId id,
                 const Shape& shape, std::optional<int64_t> stage) {
  const WantedParameter parameter = wanted_of(slicing, shape);
  const int64_t devices = product(slicing.device_matrix);
  if (wanted.stage_devices != 0 && wanted.stage_devices != devices) {
    refuse("its dev_matrix has {} devices, but an earlier one has {}", devices,
           wanted.stage_devices);
  }
  wanted.stage_devices = devices;
  WantedParameter& known = wanted.parameters.try_emplace(id, parameter).first->second;
  if (known.held != parameter.held) refuse("it is split otherwise in an earlier item or file");
  if (stage) known.stages.push_back(*stage);
}

// The counts of the node's input that is the parameter, on the nearest devices.
DimRuns runs_by_strategy(const NodeStrategy& node, const Graph& graph, TensorId id,
                         int64_t devices) {
  const Shape& shape = graph.tensors[id].shape;
  const auto reader = std::ranges::find_if(graph.operators, [&](const Operator& op) {
    return std::ranges::find(op.inputs, id) != op.inputs.end();
  });
  const bool is_first = primitive_of_node(node.name) == "Gather" ||
                        (reader != graph.operators.end() && reader->inputs[0] == id &&
                         reader->kind != "embedding" && reader->kind != "gather");
  const size_t input = is_first ? 0 : 1;
  if (input >= node.counts.size()) refuse("its strategy has no input {}", input);
  DimRuns dims(node.counts[input].size());
  int64_t stride = 1;
  for (int dim = count(dims) - 1; dim >= 0; --dim) {
    const int64_t parts = node.counts[input][dim];
    if (parts < 1 || devices / stride % parts != 0) {
      refuse("its counts {} do not divide {} devices", shape_text(node.counts[input]), devices);
    }
    append_run(dims[dim], {stride, parts});
    stride *= parts;
  }
  check_divides(dims, shape);
  return dims;
}

bool same_counts(const DimRuns& a, const DimRuns& b) {
  return std::ranges::equal(
      a, b, [](const AxisRuns& x, const AxisRuns& y) { return parts_of(x) == parts_of(y); });
}

// An input that one side has flattened is compared by its number of slices.
bool same_strategy(const IntegerLists& theirs, const IntegerLists& ours) {
  for (size_t input = 0; input < std::min(theirs.size(), ours.size()); ++input) {
    if (theirs[input] == ours[input]) continue;
    if (theirs[input].size() == ours[input].size()) return false;
    int64_t left = product(ours[input]);
    for (const int64_t parts : theirs[input])
      left = parts > 0 && left % parts == 0 ? left / parts : 0;
    if (left != 1) return false;
  }
  return true;
}

std::vector<std::string> nodes_that_differ(const WantedSplits& wanted, const Plan& plan) {
  std::map<TensorId, std::vector<IntegerLists>> strategies;
  for (const ShardedPrimitive& sharded : sharded_primitives(plan)) {
    if (!sharded.first_parameter) continue;
    strategies[*sharded.first_parameter].push_back(counts_of(sharded.inputs));
  }
  std::vector<std::string> names;
  for (const auto& entry : wanted.nodes) {
    const NodeStrategy& node = entry.second;
    const auto agrees = [&](const IntegerLists& ours) { return same_strategy(node.counts, ours); };
    if (std::ranges::none_of(strategies[entry.first], agrees)) names.push_back(node.name);
  }
  return names;
}

}  // namespace

void add_strategy_file(WantedSplits& wanted, const StrategyFile& file, const Graph& graph,
                       std::vector<std::string>& warnings) {
  const ParametersByName ids = parameters_by_name(graph);
  std::vector<std::string> unmatched;
  for (const ParameterSlicing& slicing : file.parameters) {
    const std::string_view name = slicing.name;
    const size_t dash = name.find('-');
    const auto prefix =
        dash == std::string::npos ? std::nullopt : parse_integer(name.substr(0, dash));
    const std::optional<TensorId> id = id_named(ids, prefix ? name.substr(dash + 1) : name);
    if (!id) {
      unmatched.push_back(slicing.name);
      continue;
    }
    const auto stage = prefix || file.nodes.empty() ? prefix : file.nodes[0].stage;
    within("parameter " + in_quotes(name),
           [&] { add_slicing(wanted, slicing, *id, graph.tensors[*id].shape, stage); });
  }
  for (const NodeStrategy& node : file.nodes) {
    if (const auto id = parameter_of_node(ids, node.name)) {
      wanted.nodes.emplace_back(*id, node);
    } else {
      unmatched.push_back(node.name);
    }
  }
  if (file.parameters.empty() && file.nodes.empty()) {
    refuse("it has no parallel_layout_item and no parallel_strategy_item");
  }
  if (unmatched.size() == file.parameters.size() + file.nodes.size()) {
    refuse("nothing in it names a parameter of the model: it has {}", some_names(unmatched));
  }
  if (!unmatched.empty()) {
    warnings.push_back(fmt::format("these name no parameter of the model, and pin nothing: {}",
                                   some_names(unmatched)));
  }
  if (!file.unread.empty()) {
    warnings.push_back(fmt::format("operators' Layouts and out strategies pin nothing: {}",
                                   some_names(file.unread)));
  }
}

void settle_wanted(WantedSplits& wanted, const Graph& graph, int64_t devices,
                   std::optional<int64_t> pp) {
  int64_t stages = 1;
  for (const auto& [id, node] : wanted.nodes) stages = std::max(stages, node.stage + 1);
  if (wanted.stage_devices == 0) {
    wanted.stage_devices = std::max<int64_t>(devices / pp.value_or(stages), 1);
  }
  if (devices % wanted.stage_devices != 0 || devices / wanted.stage_devices < stages) {
    refuse("{} or more stages of {} devices do not make up the cluster's {}", stages,
           wanted.stage_devices, devices);
  }
  if (pp && *pp * wanted.stage_devices != devices) {
    refuse("a stage has {} of the {} devices, which conflicts with pp {}", wanted.stage_devices,
           devices, *pp);
  }
  for (const auto& entry : wanted.nodes) {
    const TensorId id = entry.first;
    const NodeStrategy& node = entry.second;
    if (wanted.parameters.contains(id)) continue;
    const DimRuns dims = within("operator " + in_quotes(node.name), [&] {
      return runs_by_strategy(node, graph, id, wanted.stage_devices);
    });
    wanted.parameters[id] = {dims, dims, true, {node.stage}};
  }
}

std::vector<std::string> differences_from(const WantedSplits& wanted, const Plan& plan) {
  std::map<TensorId, std::pair<DimRuns, std::set<int64_t>>> held;
  for (int stage = 0; stage < count(plan.stages); ++stage) {
    for (const StoredParameter& parameter : plan.stages[stage].parameters) {
      held[parameter.tensor].first = runs_of(parameter.optimizer, plan.device_matrix);
      held[parameter.tensor].second.insert(stage % plan.degrees.pp);
    }
  }
  std::vector<std::string> absent;
  std::vector<std::string> split;
  std::vector<std::string> placed;
  std::vector<std::string> staged;
  for (const auto& [id, ours] : held) {
    const std::string& name = plan.graph.tensors[id].name;
    const auto found = wanted.parameters.find(id);
    if (found == wanted.parameters.end()) {
      absent.push_back(name);
      continue;
    }
    const WantedParameter& theirs = found->second;
    if (!theirs.counts_only && theirs.held != ours.first) {
      (same_counts(theirs.held, ours.first) ? placed : split).push_back(name);
    }
    const std::set<int64_t> stages(theirs.stages.begin(), theirs.stages.end());
    if (!std::ranges::includes(ours.second, stages)) staged.push_back(name);
  }
  std::vector<std::string> warnings;
  const auto warn = [&](std::string_view what, const std::vector<std::string>& names) {
    if (!names.empty()) warnings.push_back(fmt::format("{}: {}", what, some_names(names)));
  };
  warn("no strategy file has these parameters, so the search chose their layouts", absent);
  warn("these parameters are not sharded as in the strategy files", split);
  warn("these parameters have the strategy files' slices, but on other devices", placed);
  warn("these parameters are not in the strategy files' stages, as cuts cannot be pinned", staged);
  warn("these operators do not have the strategy files' counts", nodes_that_differ(wanted, plan));
  return warnings;
}

}  // namespace shardplan
