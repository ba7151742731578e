#include "planner/export/trainers/trainer_run.h"

#include <algorithm>

#include "planner/export/inexpressible.h"

namespace shardplan {
namespace {

void check_whole_micro_batches(const Plan& plan, const TrainerRun& run) {
  if (plan.job.global_batch == run.dp * run.micro_batch * plan.micro_batches) return;
  cannot_express(
      "it has no short micro-batch, but the global batch of {} is no multiple of dp {} x "
      "micro-batch {}",
      plan.job.global_batch, run.dp, run.micro_batch);
}

void check_sequence_divides(const TrainerRun& run) {
  if (run.cp > 1 && run.sequence % (2 * run.cp) != 0) {
    cannot_express("its cp needs a sequence that 2 x cp divides, but that is {} and cp is {}",
                   run.sequence, run.cp);
  }
  if (run.sequence_parallel && run.sequence % (run.cp * run.tp) != 0) {
    cannot_express(
        "its sequence parallelism needs even parts, but cp {} x tp {} does not divide {} tokens",
        run.cp, run.tp, run.sequence);
  }
}

}  // namespace

TrainerRun trainer_run(const Plan& plan) {
  const Graph& graph = plan.graph;
  const DeviceMatrix& matrix = plan.device_matrix;
  TrainerRun run = {.layers = planned_layers(plan)};
  const std::optional<int64_t> sequence = sequence_length(graph);
  if (!sequence) cannot_express("it trains on sequences, but no input has one");
  const RoleAxes axes = trainer_axes(plan);
  run.dp = group_size(matrix, axes.dp);
  run.tp = group_size(matrix, axes.tp);
  run.cp = group_size(matrix, axes.cp);
  run.ep = group_size(matrix, axes.ep);
  run.pp = device_count(matrix) / (run.dp * run.tp * run.cp);
  run.sequence_parallel = plan.degrees.sequence_parallel && run.tp > 1;
  run.micro_batch = ceil_div(batch_length(graph).value_or(1), run.dp);
  run.sequence = *sequence;
  for (const Operator& op : graph.operators) {
    if (op.kind == "experts") run.has_experts = true;
    if (op.kind == "attention") run.precision = graph.tensors[op.inputs[0]].dtype;
  }
  check_whole_micro_batches(plan, run);
  check_sequence_divides(run);
  run.context = check_classic_operators(plan, axes);
  run.zero = check_classic_storage(plan, axes);
  run.replicas = run.zero == 0 ? run.dp : group_size(matrix, axes.dp - axes.zero);
  return run;
}

std::optional<int> first_unlike_layer(const PlannedLayers& layers) {
  for (int layer = 1; layer < count(layers.recompute); ++layer) {
    if (layers.recompute[layer] != layers.recompute.front()) return layer;
  }
  return std::nullopt;
}

}  // namespace shardplan
