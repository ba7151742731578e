#include "planner/explain/decisions.h"

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "planner/explain/refolding.h"
#include "planner/plan/assemble.h"
#include "planner/verify/factor_cuts.h"

namespace shardplan {
namespace {

// Without those of one device.
std::vector<AxisId> axes_in_role(const Plan& plan, std::string_view name) {
  const auto role = std::ranges::find(plan.roles, name, &AxisRole::name);
  std::vector<AxisId> axes = role == plan.roles.end() ? std::vector<AxisId>() : role->axes;
  std::erase_if(axes, [&](AxisId axis) { return plan.device_matrix.axes[axis].size == 1; });
  return axes;
}

Mesh mesh_of(const Plan& plan) {
  Mesh mesh = {.matrix = plan.device_matrix,
               .roles = plan.roles,
               .dp = axes_in_role(plan, "dp"),
               .cp = axes_in_role(plan, "cp"),
               .tp = axes_in_role(plan, "tp"),
               .pp = plan.degrees.pp};
  if (const std::vector<AxisId> ep = axes_in_role(plan, "ep"); !ep.empty()) mesh.ep = ep.front();
  if (plan.degrees.shard_degree > 1 || mesh.dp.empty()) {
    mesh.shard = set_of(mesh.dp) | set_of(mesh.cp);
    if (!mesh.dp.empty() && plan.degrees.shard_degree < plan.degrees.dp) {
      mesh.shard = mesh.shard - AxisSet{mesh.dp.front()};
    }
  }
  return mesh;
}

// Finds the folded graph's operators and uses in the plan.
struct PlanIndex {
  const Model& model;
  const std::vector<std::vector<const Block*>>& blocks;

  const Block& block_of(OperatorId op) const { return *blocks[model.segment_of[op]].front(); }

  const Instruction& instruction(OperatorId op) const {
    return block_of(op).instructions[op - model.folded.segments[model.segment_of[op]].begin];
  }

  int use_index(Reader reader) const { return instruction(reader.op).inputs[reader.input].use; }
};

// Like readers share a use, unless a pin set them apart.
Model model_with_uses_of(const Refolding& refolding, const std::stop_token& stop) {
  Model model = model_of(refolding.folding.folded, {}, stop);
  const PlanIndex index = {model, refolding.blocks};
  std::vector<int> marks;
  for (const UseSite& site : model.uses) {
    for (const Reader reader : site.readers) {
      if (index.use_index(reader) == index.use_index(site.readers.front())) continue;
      marks.resize(model.tensor_count());
      marks[model.graph().operators[reader.op].outputs.front()] = 1;
    }
  }
  if (marks.empty()) return model;
  return model_of(refolding.folding.folded, marks, stop);
}

bool gives_layouts(const OperatorLayouts& layouts, const Block& block,
                   const Instruction& instruction) {
  const auto used = [&](const Operand& operand) { return block.uses[operand.use].layout; };
  return std::ranges::equal(layouts.inputs, instruction.inputs, {}, &Placement::value, used) &&
         std::ranges::equal(layouts.outputs, instruction.outputs, {}, &Placement::value);
}

OperatorLayouts layouts_in(const Plan& plan, const Block& block, const Instruction& instruction,
                           const Rule& rule) {
  Strategy strategy = {factor_cuts(plan, block, instruction, rule)};
  strategy.passing = instruction.outputs.front().pending - split_axes(strategy);
  const int sets = strategy.passing.empty() ? 1 : count(rule.linear_sets);
  for (; strategy.linear_set < sets; ++strategy.linear_set) {
    std::optional<OperatorLayouts> layouts = layouts_for(rule, strategy);
    if (layouts && gives_layouts(*layouts, block, instruction)) return std::move(*layouts);
  }
  refuse("operator {} is split in a way that has no price",
         in_quotes(plan.graph.operators[instruction.op].name));
}

// A use is gathered again only where that takes a collective, which in the first repeat it may not.
Delivery delivery_to(const PlanIndex& index, const UseSite& site) {
  const int place = index.use_index(site.readers.front());
  const Use& first = index.blocks[site.segment].front()->uses[place];
  const Use& last = index.blocks[site.segment].back()->uses[place];
  return {{first.layout, first.gradient.value_or(with_pending(first.layout, {}))},
          first.regather || last.regather};
}

std::vector<Storage> storage_in(const Plan& plan, const Folding& folding) {
  std::vector<Storage> storage(folding.folded.graph.tensors.size());
  for (const Stage& stage : plan.stages) {
    for (const auto& [tensor, layout] : stage.loaded) {
      storage[folding.stand_ins[tensor]] = {{layout, layout}, layout};
    }
    for (const StoredParameter& held : stage.parameters) {
      storage[folding.stand_ins[held.tensor]] = {
          {held.stored, held.gradient}, held.optimizer, held.zero};
    }
  }
  return storage;
}

Choices choices_in(const Plan& plan, const Model& model, const Refolding& refolding,
                   const std::stop_token& stop) {
  const PlanIndex index = {model, refolding.blocks};
  Choices choices = {.storage = storage_in(plan, refolding.folding)};
  for (OperatorId op = 0; op < model.operator_count(); ++op) {
    throw_if_stopped(stop);
    choices.operators.push_back(
        layouts_in(plan, index.block_of(op), index.instruction(op), model.rules[op]));
  }
  for (const UseSite& site : model.uses) {
    Delivery& delivery = choices.uses.emplace_back(delivery_to(index, site));
    if (model.tensor(site.tensor).kind != TensorKind::kParameter) continue;
    choices.storage[site.tensor].regather |= std::exchange(delivery.regather, false);
  }
  return choices;
}

void check_stored_alike(const Plan& plan, const Decisions& decisions) {
  for (const Stage& stage : plan.stages) {
    for (const StoredParameter& held : stage.parameters) {
      const Storage& storage = decisions.choices.storage[decisions.stand_ins[held.tensor]];
      if (storage.placement == Placement{held.stored, held.gradient} &&
          storage.optimizer == held.optimizer) {
        continue;
      }
      refuse("parameter {} is stored unlike its repeats, so the plan cannot be priced",
             in_quotes(plan.graph.tensors[held.tensor].name));
    }
  }
}

// A graph of one sample no longer shows where the samples lie, and prices do not move them.
void keep_summed_batches(Plan& priced, const Plan& plan) {
  for (int stage = 0; stage < count(plan.stages); ++stage) {
    for (int block = 0; block < count(plan.stages[stage].blocks); ++block) {
      auto written = priced.stages[stage].blocks[block].instructions.begin();
      for (const Instruction& instruction : plan.stages[stage].blocks[block].instructions) {
        (written++)->summed_batch = instruction.summed_batch;
      }
    }
  }
}

}  // namespace

Decisions decisions_of(const Plan& plan, const std::stop_token& stop) {
  Refolding refolding = refold(plan, stop);
  Decisions decisions = {.setting = {.job = plan.job,
                                     .mesh = mesh_of(plan),
                                     .micro_batch = plan.degrees.micro_batch,
                                     .micro_batches = plan.micro_batches,
                                     .model = model_with_uses_of(refolding, stop)}};
  decisions.choices = choices_in(plan, decisions.setting.model, refolding, stop);
  decisions.staging = std::move(refolding.staging);
  decisions.stand_ins = std::move(refolding.folding.stand_ins);
  check_stored_alike(plan, decisions);
  return decisions;
}

Plan repriced(const Plan& plan, const Job& job, const std::stop_token& stop) {
  check_job(job);
  if (device_count(job.cluster) != device_count(plan.job.cluster)) {
    refuse("the plan is for {} devices, but this cluster has {}; another number needs a new plan",
           device_count(plan.job.cluster), device_count(job.cluster));
  }
  Decisions decisions = decisions_of(plan, stop);
  decisions.setting.job = job;
  Pricer pricer(decisions.setting, stop);
  Plan priced =
      assemble_plan(pricer, decisions.choices, decisions.staging, plan.graph, decisions.stand_ins);
  keep_summed_batches(priced, plan);
  priced.classic = plan.classic;
  priced.warnings = plan.warnings;
  // What the search said of other plans holds only at the prices that it saw.
  if (job == plan.job && priced.estimate == plan.estimate) {
    priced.baseline = plan.baseline;
    priced.proof = plan.proof;
  }
  return priced;
}

}  // namespace shardplan
