#include "planner/plan/ledger.h"

#include <algorithm>
#include <array>

#include "device_matrix/shards.h"
#include "planner/cost/launches.h"

namespace shardplan {
namespace {

double& seconds_in(BackgroundTraffic& traffic, BucketPhase phase) {
  constexpr std::array kInPhaseOrder = {&BackgroundTraffic::gather, &BackgroundTraffic::regather,
                                        &BackgroundTraffic::reduce, &BackgroundTraffic::sync,
                                        &BackgroundTraffic::update};
  return traffic.*kInPhaseOrder[static_cast<size_t>(phase)];
}

BlockCost cost_of_operators(const Pricer& pricer, const Choices& choices, const Segment& segment) {
  BlockCost cost;
  for (OperatorId op = segment.begin; op < segment.end; ++op) {
    const PassSeconds kernels = pricer.kernels(op, choices.operators[op].strategy);
    const ExchangeSeconds exchanges = pricer.exchanges(op, choices.operators[op].strategy);
    cost.kernels.forward += kernels.forward;
    cost.kernels.backward += kernels.backward;
    cost.collectives.forward += exchanges.forward;
    cost.collectives.backward += exchanges.backward;
    if (recomputes_selectively(pricer.model().rules[op])) cost.again.selective += kernels.forward;
  }
  return cost;
}

int collective_count(const Route& route) {
  return static_cast<int>(std::ranges::count_if(route.steps, is_collective, &Step::kind));
}

// The host's time to issue a block's kernels and the collectives between them.
PassSeconds issue_seconds(const Pricer& pricer, const RoutedBlock& block) {
  const Model& model = pricer.model();
  const Segment& segment = model.folded.segments[block.segment];
  int forward = 0;
  int backward = 0;
  for (OperatorId id = segment.begin; id < segment.end; ++id) {
    const Operator& op = model.graph().operators[id];
    const int kernels = kernel_count(op, model.rules[id]);
    forward += kernels;
    if (model.tensor(op.outputs[0]).needs_gradient) backward += kernels;
  }
  for (const RoutedUse& use : block.uses) {
    if (model.tensor(use.tensor).kind == TensorKind::kParameter) continue;
    forward += collective_count(*use.forward);
    if (use.regather) backward += collective_count(*use.forward);
    if (use.backward != nullptr) backward += collective_count(*use.backward);
  }
  const double each = pricer.setting().job.cluster.device.issue_seconds;
  return {forward * each, backward * each};
}

// The host runs ahead of the device, so a pass over a block takes as long as the slower of the two.
void wait_for_host(BlockCost& cost, const PassSeconds& host) {
  cost.kernels.forward = std::max(cost.kernels.forward, host.forward - cost.collectives.forward);
  cost.kernels.backward =
      std::max(cost.kernels.backward, host.backward - cost.collectives.backward);
}

BlockCost add_routes(BlockCost cost, Pricer& pricer, const Choices& choices, int segment,
                     bool later) {
  const RoutedBlock block = route_block(pricer, choices, segment, later);
  for (const RoutedUse& use : block.uses) {
    if (pricer.model().tensor(use.tensor).kind == TensorKind::kParameter) continue;
    cost.collectives.forward += use.forward->cost;
    if (use.regather) cost.collectives.backward += use.forward->cost;
    if (use.backward != nullptr) cost.collectives.backward += use.backward->cost;
  }
  for (const TensorId parameter : block.parameters) {
    cost.kernels.backward +=
        pricer.storage_cost(parameter, choices.storage[parameter]).accumulate_seconds;
  }
  wait_for_host(cost, issue_seconds(pricer, block));
  cost.again.full = cost.kernels.forward + cost.collectives.forward;
  for (const Bucket& bucket : block.buckets) {
    seconds_in(cost.traffic, bucket.phase) +=
        pricer.latency(bucket.kind, bucket.axes) +
        pricer.transfer(bucket.kind, bucket.axes, bucket.bytes);
  }
  cost.memory = block_memory(pricer, choices, block);
  return cost;
}

// By tensor, rising.
std::vector<std::vector<int>> reading_segments(const Model& model) {
  std::vector<std::vector<int>> segments(model.tensor_count());
  for (const UseSite& use : model.uses) {
    std::vector<int>& known = segments[use.tensor];
    if (known.empty() || known.back() != use.segment) known.push_back(use.segment);
  }
  return segments;
}

void add_held_state(Ledger& ledger, const Pricer& pricer, const Choices& choices) {
  const Model& model = pricer.model();
  const std::vector<std::vector<int>> readers = reading_segments(model);
  for (TensorId id = 0; id < model.tensor_count(); ++id) {
    if (model.producers[id] != kNoOperator) continue;
    const Tensor& tensor = model.tensor(id);
    const StorageCost cost = pricer.storage_cost(id, choices.storage[id]);
    HeldState state = {{.gradients = cost.gradient_bytes, .optimizer_state = cost.optimizer_bytes},
                       cost.optimizer_seconds};
    (tensor.kind == TensorKind::kInput ? state.memory.activations : state.memory.weights) =
        cost.stored_bytes;
    const int copies = model.folded.copies[id];
    const int segment = model.first_segment[id];
    if (tensor.kind != TensorKind::kParameter) {
      ledger.loaded.add(state, copies);
    } else if (count(readers[id]) <= 1 && copies == model.folded.segments[segment].repeats) {
      ledger.segments[segment].own.add(state, 1);
    } else {
      const int64_t bytes = largest_shard_elements(tensor.shape, choices.storage[id].optimizer) *
                            gradient_element_bytes(tensor, pricer.setting().job.runtime);
      ledger.shared.push_back({readers[id].empty() ? std::vector{segment} : readers[id], state,
                               tensor.needs_gradient ? bytes : 0, id});
    }
  }
}

// A matmul that adds a weight's gradient to its sum still owes autograd a tensor of that shape. One
// such placeholder is kept for each matrix of a repeated block, and all repeats share it.
int64_t placeholder_bytes(const Pricer& pricer, const Choices& choices) {
  if (!traits_of(pricer.setting().job.runtime).fuses_accumulation) return 0;
  const Model& model = pricer.model();
  int64_t bytes = 0;
  for (TensorId id = 0; id < model.tensor_count(); ++id) {
    const Tensor& tensor = model.tensor(id);
    const bool is_matrix = tensor.kind == TensorKind::kParameter && count(tensor.shape) == 2;
    if (is_matrix && tensor.needs_gradient && model.folded.copies[id] > 1) {
      bytes += pricer.shard_bytes(id, choices.storage[id].placement.value);
    }
  }
  return bytes;
}

// Where the devices along tp hold copies, each of Megatron's sends only a part to the next stage.
// The receivers gather the parts over their own, much faster links, which is not counted.
int64_t sent_bytes(const Pricer& pricer, TensorId tensor, const Layout& layout) {
  const Setting& setting = pricer.setting();
  const int64_t bytes = pricer.shard_bytes(tensor, layout);
  if (setting.job.runtime != Runtime::kMegatron) return bytes;
  return ceil_div(bytes, group_size(setting.mesh.matrix,
                                    set_of(setting.mesh.tp) - split_axes(layout) - layout.pending));
}

// Places along the chain count two for each segment: between its repeats, and after them.
void add_crossings(Ledger& ledger, const Pricer& pricer, const Choices& choices) {
  const Model& model = pricer.model();
  std::vector<int> needed_until(model.tensor_count());
  for (const UseSite& use : model.uses) {
    const int place = (2 * use.segment) + (use.carried ? 0 : 1);
    needed_until[use.tensor] = std::max(needed_until[use.tensor], place);
  }
  for (const TensorId output : model.graph().outputs) {
    needed_until[output] = 2 * count(ledger.segments);
  }
  for (TensorId id = 0; id < model.tensor_count(); ++id) {
    if (model.producers[id] == kNoOperator) continue;
    const int written = model.segment_of[model.producers[id]];
    const int64_t bytes = sent_bytes(pricer, id, origin_of(model, choices, id).value);
    if (model.is_carried[id]) ledger.segments[written].bytes_between_repeats += bytes;
    for (int place = (2 * written) + 1; place < needed_until[id]; ++place) {
      SegmentCost& costs = ledger.segments[place / 2];
      (place % 2 == 0 ? costs.bytes_between_repeats : costs.bytes_after) += bytes;
    }
  }
}

}  // namespace

Ledger ledger_of(Pricer& pricer, const Choices& choices) {
  const Model& model = pricer.model();
  Ledger ledger;
  for (int index = 0; index < count(model.folded.segments); ++index) {
    const Segment& segment = model.folded.segments[index];
    const BlockCost operators = cost_of_operators(pricer, choices, segment);
    const BlockCost first = add_routes(operators, pricer, choices, index, false);
    ledger.segments.push_back(
        {first, segment.repeats > 1 ? add_routes(operators, pricer, choices, index, true) : first});
  }
  add_held_state(ledger, pricer, choices);
  ledger.loaded.memory.workspace += placeholder_bytes(pricer, choices);
  add_crossings(ledger, pricer, choices);
  for (OperatorId op = 0; op < model.operator_count(); ++op) {
    ledger.collective_seconds +=
        model.repeats_of(op) * pricer.exchanges(op, choices.operators[op].strategy).step;
  }
  for (const TensorId output : model.graph().outputs) {
    const Placement& origin = origin_of(model, choices, output);
    ledger.collective_seconds += static_cast<double>(pricer.result_count(output)) *
                                 pricer.value_route(output, origin.value, origin.gradient).cost;
  }
  return ledger;
}

}  // namespace shardplan
