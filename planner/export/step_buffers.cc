#include "planner/export/step_buffers.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "planner/cost/schedule.h"
#include "planner/cost/training_state.h"
#include "planner/export/stage_trace.h"
#include "planner/rules/catalog.h"

namespace shardplan {
namespace {

std::set<TensorId> gathered_parameters(const Stage& stage) {
  std::set<TensorId> gathered;
  for (const Block& block : stage.blocks) {
    for (const Bucket& bucket : block.buckets) {
      if (bucket.phase != BucketPhase::kGather) continue;
      gathered.insert(bucket.parameters.begin(), bucket.parameters.end());
    }
  }
  return gathered;
}

// Stages 1 and 2 keep the same bytes for each element.
int zero_stage_of(const StoredParameter& parameter, bool is_gathered) {
  if (parameter.stored != parameter.optimizer) return 1;
  return is_gathered ? 3 : 0;
}

// Stages on one device share what they both list.
struct Variables {
  std::map<TensorId, BufferId> values;
  std::map<TensorId, BufferId> gradients;
};

void add_variables(TracedRank& rank, const Stage& stage, Variables& variables) {
  const Plan& plan = rank.plan;
  const auto add = [&](TensorId id, std::string_view what, const Layout& layout, int width) {
    return rank.lifetimes.add_variable(fmt::format("{}{}", plan.graph.tensors[id].name, what),
                                       rank.elements(id, layout) * width);
  };
  for (const auto& [id, layout] : stage.loaded) {
    if (variables.values.contains(id)) continue;
    variables.values[id] = add(id, "", layout, element_bytes(plan.graph.tensors[id].dtype));
  }
  const std::set<TensorId> gathered = gathered_parameters(stage);
  for (const StoredParameter& parameter : stage.parameters) {
    const TensorId id = parameter.tensor;
    if (variables.values.contains(id)) continue;
    const StateBytes widths =
        state_bytes(plan.graph.tensors[id], plan.job.runtime, plan.job.optimizer,
                    zero_stage_of(parameter, gathered.contains(id)));
    variables.values[id] = add(id, "", parameter.stored, widths.stored);
    variables.gradients[id] = add(id, " gradient", parameter.gradient, widths.gradient);
    add(id, " optimizer state", parameter.optimizer, widths.optimizer);
  }
}

// The collectives of once a step work in place.
void join_variables(Lifetimes& lifetimes, const Stage& stage, const Variables& variables) {
  for (const Block& block : stage.blocks) {
    for (const Bucket& bucket : block.buckets) {
      if (bucket.phase != BucketPhase::kSync && bucket.phase != BucketPhase::kUpdate) continue;
      const auto& buffers =
          bucket.phase == BucketPhase::kSync ? variables.gradients : variables.values;
      std::vector<BufferId> members;
      members.reserve(bucket.parameters.size());
      for (const TensorId parameter : bucket.parameters) members.push_back(buffers.at(parameter));
      lifetimes.keep_adjacent(std::move(members));
    }
  }
}

void add_rules(TracedRank& rank, const Stage& stage, const std::stop_token& stop) {
  const Graph& graph = rank.plan.graph;
  for (const Block& block : stage.blocks) {
    for (const Instruction& instruction : block.instructions) {
      throw_if_stopped(stop);
      rank.rules[instruction.op] = rule_for(call_of(graph, graph.operators[instruction.op]));
    }
  }
}

}  // namespace

BufferProblem step_buffers(const Plan& plan, Rank rank, const std::stop_token& stop) {
  const DeviceMatrix& matrix = plan.device_matrix;
  TracedRank traced = {plan, coordinates_at(matrix, position_of(matrix, rank)),
                       producers(plan.graph)};
  const int64_t pp = matrix.axes[0].size;
  const int64_t position = traced.device[0];
  Variables variables;
  for (int64_t stage = position; stage < count(plan.stages); stage += pp) {
    add_variables(traced, plan.stages[stage], variables);
    join_variables(traced.lifetimes, plan.stages[stage], variables);
    add_rules(traced, plan.stages[stage], stop);
  }
  const Schedule schedule = {pp, count(plan.stages) / pp, pp > 1 ? plan.micro_batches : 1};
  std::map<std::pair<int64_t, int64_t>, StageTrace> in_flight;
  for (int64_t turn = 0; turn < turn_count(schedule); ++turn) {
    throw_if_stopped(stop);
    const auto [stage, micro_batch, is_forward] = turn_at(schedule, position, turn);
    const std::pair key(stage, micro_batch);
    if (is_forward) {
      const std::string label = pp > 1 ? fmt::format("{}/", micro_batch) : "";
      in_flight.try_emplace(key, traced, static_cast<int>(stage), label).first->second.forward();
    } else {
      in_flight.extract(key).mapped().backward();
    }
  }
  return std::move(traced.lifetimes).finish();
}

}  // namespace shardplan
