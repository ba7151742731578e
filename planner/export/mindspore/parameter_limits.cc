#include <algorithm>
#include <map>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "planner/export/mindspore/limits.h"
#include "planner/export/mindspore/primitives.h"
#include "planner/export/mindspore/runs.h"

namespace shardplan {
namespace {

[[noreturn]] void reject_parameter(const Plan& plan, TensorId id, std::string_view cause) {
  throw NoSolution(fmt::format("parameter {} {}", in_quotes(plan.graph.tensors[id].name), cause));
}

// The one layout in which each parameter is read.
std::map<TensorId, Layout> layouts_as_read(const Plan& plan) {
  std::map<TensorId, Layout> layouts;
  for (const Stage& stage : plan.stages) {
    for (const Block& block : stage.blocks) {
      for (const Use& use : block.uses) {
        if (plan.graph.tensors[use.tensor].kind != TensorKind::kParameter) continue;
        const Layout layout = with_pending(use.layout, {});
        const Layout& first = layouts.try_emplace(use.tensor, layout).first->second;
        if (first == layout) continue;
        reject_parameter(
            plan, use.tensor,
            fmt::format("is read both as {} and as {}", to_text(first, plan.device_matrix),
                        to_text(layout, plan.device_matrix)));
      }
    }
  }
  return layouts;
}

int64_t slices_of(const Layout& layout, const Plan& plan) {
  return group_size(plan.device_matrix, split_axes(layout));
}

// Gradients are summed over the runs of holders along the stage's first axis, whatever it splits.
bool mirrors_rightly(const AxisRuns& copies, int64_t devices, int64_t shard_size) {
  const int64_t mirrors = parts_of(copies) / shard_size;
  return mirrors == 1 || (copies[0].extent() == devices && copies[0].size % mirrors == 0);
}

int64_t checked_shard_size(const Plan& plan, const StoredParameter& parameter, const Layout& read) {
  const DeviceMatrix& matrix = plan.device_matrix;
  const auto fail = [&](std::string_view verb, const Layout& layout, std::string_view rule) {
    reject_parameter(plan, parameter.tensor,
                     fmt::format("is read as {} and {} as {}, but {}", to_text(read, matrix), verb,
                                 to_text(layout, matrix), rule));
  };
  if (parameter.stored != read && parameter.stored != parameter.optimizer) {
    fail("stored", parameter.stored, "only the optimizer's sharding may differ");
  }
  if (parameter.optimizer == read) return 1;
  if (!plan.graph.tensors[parameter.tensor].needs_gradient) {
    fail("stored", parameter.stored, "a frozen parameter is not sharded");
  }
  const int64_t devices = devices_in_stage(plan);
  const int64_t size =
      std::max<int64_t>(slices_of(parameter.optimizer, plan) / slices_of(read, plan), 1);
  const DimRuns runs = runs_of(read, matrix);
  if (optimizer_sharded(runs, devices, size) != runs_of(parameter.optimizer, matrix) ||
      !mirrors_rightly(copy_runs(runs, devices), devices, size)) {
    fail("updated", parameter.optimizer,
         "the optimizer can only divide dimension 0 of a slice among consecutive holders of it");
  }
  return size;
}

int zero_stage_of(const StoredParameter& parameter, const Layout& read) {
  if (parameter.stored != read) return 3;
  return with_pending(parameter.gradient, {}) == parameter.optimizer ? 2 : 1;
}

// A parameter that is sharded over only some of its holders shows the limit, which binds all.
int64_t common_shard_size(const Plan& plan, const std::vector<ShardedParameter>& parameters) {
  const auto holders = [&](const ShardedParameter& parameter) {
    return devices_in_stage(plan) / slices_of(parameter.layout, plan);
  };
  const auto partial = std::ranges::find_if(parameters, [&](const ShardedParameter& parameter) {
    return parameter.shard_size > 1 && parameter.shard_size < holders(parameter);
  });
  if (partial == parameters.end()) return -1;
  for (const ShardedParameter& parameter : parameters) {
    if (parameter.shard_size == 1) continue;
    if (parameter.shard_size == std::min(partial->shard_size, holders(parameter))) continue;
    reject_parameter(
        plan, parameter.tensor,
        fmt::format("is sharded over {} devices and {} over {}, but a network has one "
                    "shard size",
                    parameter.shard_size, in_quotes(plan.graph.tensors[partial->tensor].name),
                    partial->shard_size));
  }
  return partial->shard_size;
}

}  // namespace

ParameterSharding mindspore_parameters(const Plan& plan) {
  std::map<TensorId, std::pair<const StoredParameter*, std::set<int>>> held;
  for (int stage = 0; stage < count(plan.stages); ++stage) {
    for (const StoredParameter& parameter : plan.stages[stage].parameters) {
      auto& [stored, stages] = held[parameter.tensor];
      stored = &parameter;
      stages.insert(static_cast<int>(stage % plan.degrees.pp));
    }
  }
  std::map<TensorId, Layout> as_read = layouts_as_read(plan);
  ParameterSharding sharding;
  TensorId sets_level = 0;
  for (const auto& [id, entry] : held) {
    const auto& [stored, stages] = entry;
    const Layout& read = as_read.try_emplace(id, stored->optimizer).first->second;
    const int64_t size = checked_shard_size(plan, *stored, read);
    sharding.parameters.push_back({id, read, size, {stages.begin(), stages.end()}});
    if (size == 1) continue;
    const int level = zero_stage_of(*stored, read);
    if (sharding.level != 0 && sharding.level != level) {
      reject_parameter(
          plan, id,
          fmt::format("has ZeRO {} and {} has ZeRO {}, but a network has one level", level,
                      in_quotes(plan.graph.tensors[sets_level].name), sharding.level));
    }
    sharding.level = level;
    sets_level = id;
  }
  sharding.shard_size = common_shard_size(plan, sharding.parameters);
  return sharding;
}

}  // namespace shardplan
