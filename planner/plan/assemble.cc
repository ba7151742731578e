#include "planner/plan/assemble.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/errors.h"
#include "planner/plan/estimating.h"
#include "planner/plan/stage_ends.h"

namespace shardplan {
namespace {

// What the names of a block's operators share, up to a dot; or else the first one's.
std::string block_name(std::span<const Operator> operators) {
  std::string_view shared = operators.front().name;
  for (const Operator& op : operators) {
    shared = shared.substr(0, std::ranges::mismatch(shared, op.name).in1 - shared.begin());
  }
  const size_t dot = shared.rfind('.');
  if (operators.size() == 1 || dot == std::string_view::npos) return operators.front().name;
  return std::string(shared.substr(0, dot));
}

// How far apart the samples lie in a dimension, if they are in a reduced factor of it.
std::optional<int64_t> summed_batch_stride(const Rule& rule, const std::vector<Parts>& factors,
                                           const Dim& dim) {
  int64_t stride = 1;
  for (const FactorId factor : std::views::reverse(dim)) {
    const bool reduced = rule.factors[factor].kind == FactorKind::kReduced;
    for (const Part& part : std::views::reverse(factors[factor])) {
      if (reduced && part.role == Role::kBatch) return stride;
      stride *= part.size;
    }
  }
  return std::nullopt;
}

std::optional<SummedBatch> summed_batch_of(const Rule& rule, const std::vector<Parts>& factors) {
  for (int input = 0; input < count(rule.inputs); ++input) {
    for (int dim = 0; dim < count(rule.inputs[input]); ++dim) {
      if (const auto stride = summed_batch_stride(rule, factors, rule.inputs[input][dim])) {
        return SummedBatch{input, dim, *stride};
      }
    }
  }
  return std::nullopt;
}

Instruction instruction_for(Pricer& pricer, const Choices& choices, const RoutedBlock& routed,
                            OperatorId op) {
  const Model& model = pricer.model();
  const OperatorLayouts& layouts = choices.operators[op];
  const std::vector<int>& uses = routed.use_of[op - model.folded.segments[routed.segment].begin];
  Instruction instruction = {
      .op = op,
      .halos = pricer.halos(op, layouts.strategy),
      .exchanges = exchanges_for(model.rules[op], layouts.strategy),
      .summed_batch = summed_batch_of(model.rules[op], model.structure.factors[op]),
      .dispatch = pricer.dispatch(op, layouts.strategy)};
  for (int input = 0; input < count(uses); ++input) {
    const RoutedUse& use = routed.uses[uses[input]];
    Operand& operand = instruction.inputs.emplace_back(Operand{uses[input]});
    if (use.backward == nullptr) continue;
    operand.backward = pricer
                           .gradient_route(use.tensor, layouts.inputs[input].gradient,
                                           choices.uses[use.site].placement.gradient)
                           .steps;
  }
  for (const Placement& output : layouts.outputs) instruction.outputs.push_back(output.value);
  if (model.rules[op].random) instruction.random_axes = split_axes(layouts.strategy);
  return instruction;
}

// In the folded graph's terms.
Block block_for(Pricer& pricer, const Choices& choices, int segment, bool later,
                std::span<const TensorId> adopted) {
  const Segment& range = pricer.model().folded.segments[segment];
  const RoutedBlock routed = route_block(pricer, choices, segment, later, adopted);
  Block block = {.repeats = range.repeats, .buckets = routed.buckets};
  for (const RoutedUse& use : routed.uses) {
    const Placement& placement = choices.uses[use.site].placement;
    block.uses.push_back({use.tensor, placement.value, use.forward->steps});
    block.uses.back().regather = use.regather;
    if (use.backward == nullptr) continue;
    block.uses.back().gradient = placement.gradient;
    block.uses.back().backward = use.backward->steps;
  }
  for (OperatorId op = range.begin; op < range.end; ++op) {
    block.instructions.push_back(instruction_for(pricer, choices, routed, op));
  }
  return block;
}

// Puts the whole graph's operators and tensors in the place of the folded graph's.
Block unfolded(Block block, const Segment& segment, int repeat, const Graph& whole) {
  const int length = segment.end - segment.begin;
  const OperatorId begin = segment.origin + (repeat * length);
  block.repeat = repeat;
  block.name = block_name(std::span(whole.operators).subspan(begin, length));
  std::vector<TensorId> tensors(block.uses.size());
  for (Instruction& instruction : block.instructions) {
    instruction.op += begin - segment.begin;
    for (int input = 0; input < count(instruction.inputs); ++input) {
      tensors[instruction.inputs[input].use] = whole.operators[instruction.op].inputs[input];
    }
  }
  std::unordered_map<TensorId, TensorId> parameters;
  for (int use = 0; use < count(block.uses); ++use) {
    const TensorId stand_in = std::exchange(block.uses[use].tensor, tensors[use]);
    if (whole.tensors[tensors[use]].kind == TensorKind::kParameter) {
      parameters[stand_in] = tensors[use];
    }
  }
  for (Bucket& bucket : block.buckets) {
    for (TensorId& parameter : bucket.parameters) parameter = parameters.at(parameter);
  }
  return block;
}

// The parameters of a segment that exist only once, and that are not yet among those `seen`.
std::vector<TensorId> newly_shared(const Model& model, int segment, std::set<TensorId>& seen) {
  std::vector<TensorId> found;
  for (const UseSite& use : std::ranges::equal_range(model.uses, segment, {}, &UseSite::segment)) {
    if (model.tensor(use.tensor).kind == TensorKind::kParameter &&
        model.folded.copies[use.tensor] == 1 && seen.insert(use.tensor).second) {
      found.push_back(use.tensor);
    }
  }
  return found;
}

Stage stage_for(Pricer& pricer, const Choices& choices, std::span<const Stretch> stretches,
                const Graph& whole) {
  Stage stage;
  std::set<TensorId> seen;
  for (const Stretch& stretch : stretches) {
    const Segment& segment = pricer.model().folded.segments[stretch.segment];
    Block block = block_for(pricer, choices, stretch.segment, stretch.first > 0,
                            newly_shared(pricer.model(), stretch.segment, seen));
    for (int index = 0; index < stretch.repeats; ++index) {
      throw_if_stopped(pricer.stop());
      if (index == 1) block = block_for(pricer, choices, stretch.segment, true, {});
      block.recompute = stretch.recompute_of(index);
      stage.blocks.push_back(unfolded(block, segment, stretch.first + index, whole));
    }
  }
  return stage;
}

void add_inner_axes(std::set<AxisSet>& found, const Instruction& instruction) {
  for (const Exchange& exchange : instruction.exchanges) found.insert(exchange.axes);
  if (instruction.dispatch) found.insert(instruction.dispatch->axes);
  for (const HaloExchange& halo : instruction.halos) {
    if (halo.bytes > 0) found.insert(split_axes(halo.split.cuts));
  }
}

void add_communicating_axes(std::set<AxisSet>& found, const Stage& stage) {
  const auto add = [&](const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      if (is_collective(step.kind)) found.insert(step.axes);
    }
  };
  for (const Block& block : stage.blocks) {
    for (const Use& use : block.uses) {
      add(use.forward);
      add(use.backward);
    }
    for (const Instruction& instruction : block.instructions) add_inner_axes(found, instruction);
    for (const Bucket& bucket : block.buckets) found.insert(bucket.axes);
  }
  for (const Result& result : stage.results) add(result.steps);
}

std::vector<Group> groups_of(const Plan& plan) {
  std::set<AxisSet> found;
  for (const Stage& stage : plan.stages) add_communicating_axes(found, stage);
  if (plan.degrees.pp > 1) found.insert(AxisSet{0});
  if (found.empty()) found.insert(all_axes(plan.device_matrix));  // so that every rank has one
  return all_groups(plan.device_matrix, std::vector(found.begin(), found.end()));
}

// The value that all have, if they agree.
template <typename Value>
std::optional<Value> shared_value(const std::set<Value>& values, Value if_none) {
  if (values.size() > 1) return std::nullopt;
  return values.empty() ? if_none : *values.begin();
}

bool splits_sequence(const Setting& setting, const Choices& choices) {
  const AxisSet tp = set_of(setting.mesh.tp);
  for (OperatorId op = 0; op < setting.model.operator_count(); ++op) {
    const std::vector<Parts>& factors = setting.model.structure.factors[op];
    for (FactorId factor = 0; factor < count(factors); ++factor) {
      if (count_role(factors[factor], Role::kSequence) > 0 &&
          !(split_axes(choices.operators[op].strategy.factors[factor]) & tp).empty()) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

Plan assemble_plan(Pricer& pricer, const Choices& choices, const Staging& staging, Graph whole,
                   std::span<const TensorId> stand_ins) {
  const Setting& setting = pricer.setting();
  for (TensorId id = 0; id < count(whole.tensors); ++id) {
    whole.tensors[id].shape = setting.model.tensor(stand_ins[id]).shape;
  }
  Plan plan = {.graph = std::move(whole),
               .job = setting.job,
               .device_matrix = setting.mesh.matrix,
               .roles = setting.mesh.roles,
               .degrees = degrees_of(setting, choices, staging),
               .micro_batches = setting.micro_batches,
               .estimate = estimate_of(setting, ledger_of(pricer, choices), staging)};
  for (const std::vector<Stretch>& stretches : staging) {
    plan.stages.push_back(stage_for(pricer, choices, stretches, plan.graph));
  }
  add_stage_ends(plan, pricer, choices, stand_ins);
  plan.groups = groups_of(plan);
  return plan;
}

Degrees degrees_of(const Setting& setting, const Choices& choices, const Staging& staging) {
  const Model& model = setting.model;
  const Mesh& mesh = setting.mesh;
  std::set<int> stages;
  for (TensorId id = 0; id < model.tensor_count(); ++id) {
    const Tensor& tensor = model.tensor(id);
    if (tensor.kind != TensorKind::kParameter || !tensor.needs_gradient || tensor.shape.empty()) {
      continue;
    }
    // Experts may have no copies for ZeRO to split.
    const Storage& storage = choices.storage[id];
    if (storage.zero > 0 || !split_axes(storage.optimizer).includes(mesh.shard)) {
      stages.insert(storage.zero);
    }
  }
  std::set<Recompute> modes;
  for (const std::vector<Stretch>& stage : staging) {
    for (const Stretch& stretch : stage) {
      if (!is_recomputable(model, stretch.segment)) continue;
      modes.insert({stretch.recompute_of(0), stretch.recompute_of(stretch.repeats - 1)});
    }
  }
  return {.dp = degree_of(mesh, mesh.dp),
          .tp = degree_of(mesh, mesh.tp),
          .cp = degree_of(mesh, mesh.cp),
          .ep = mesh.ep ? mesh.matrix.axes[*mesh.ep].size : 1,
          .pp = mesh.pp,
          .virtual_stages = count(staging) / mesh.pp,
          .shard_degree = group_size(mesh.matrix, mesh.shard & set_of(mesh.dp)),
          .micro_batch = setting.micro_batch,
          .zero = shared_value(stages, 0),
          .sequence_parallel = splits_sequence(setting, choices),
          .recompute = shared_value(modes, Recompute::kNone)};
}

}  // namespace shardplan
