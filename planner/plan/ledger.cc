#include "planner/plan/ledger.h"

#include <algorithm>
#include <array>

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

BlockCost add_routes(BlockCost cost, Pricer& pricer, const Choices& choices, int segment,
                     bool later) {
  const RoutedBlock block = route_block(pricer, choices, segment, later);
  for (const RoutedUse& use : block.uses) {
    if (pricer.model().tensor(use.tensor).kind == TensorKind::kParameter) continue;
    cost.collectives.forward += use.forward->cost;
    if (use.regather) cost.collectives.backward += use.forward->cost;
    if (use.backward != nullptr) cost.collectives.backward += use.backward->cost;
  }
  cost.again.full = cost.kernels.forward + cost.collectives.forward;
  for (const TensorId parameter : block.parameters) {
    cost.kernels.backward +=
        pricer.storage_cost(parameter, choices.storage[parameter]).accumulate_seconds;
  }
  for (const Bucket& bucket : block.buckets) {
    seconds_in(cost.traffic, bucket.phase) +=
        pricer.latency(bucket.kind, bucket.axes) +
        pricer.transfer(bucket.kind, bucket.axes, bucket.bytes);
  }
  cost.memory = block_memory(pricer, choices, block);
  return cost;
}

void add_resident(Ledger& ledger, const Pricer& pricer, const Choices& choices) {
  const Model& model = pricer.model();
  for (TensorId id = 0; id < model.tensor_count(); ++id) {
    if (model.producers[id] != kNoOperator) continue;
    const StorageCost cost = pricer.storage_cost(id, choices.storage[id]);
    const int copies = model.folded.copies[id];
    const bool is_input = model.tensor(id).kind == TensorKind::kInput;
    (is_input ? ledger.resident.activations : ledger.resident.weights) +=
        copies * cost.stored_bytes;
    ledger.resident.gradients += copies * cost.gradient_bytes;
    ledger.resident.optimizer_state += copies * cost.optimizer_bytes;
    ledger.optimizer_seconds += copies * cost.optimizer_seconds;
  }
}

// Calls visit(cost, recompute, repeats) for each run of blocks that cost the same, in order.
template <typename Visit>
void for_each_run(const Setting& setting, const Ledger& ledger, const Recomputation& recomputation,
                  Visit visit) {
  for (int segment = 0; segment < count(ledger.segments); ++segment) {
    const RecomputeCounts counts = recomputation[segment];
    visit(ledger.segments[segment].first, counts.of(0), 1);
    int repeat = 1;
    for (const int end : {counts.full, counts.full + counts.selective,
                          setting.model.folded.segments[segment].repeats}) {
      if (end <= repeat) continue;
      visit(ledger.segments[segment].later, counts.of(repeat), end - repeat);
      repeat = end;
    }
  }
}

double model_flops_utilization(const Setting& setting, double step_seconds) {
  const Model& model = setting.model;
  const Cluster& cluster = setting.job.cluster;
  double seconds_at_peak = 0;
  for (OperatorId op = 0; op < model.operator_count(); ++op) {
    const double flops = model.repeats_of(op) * training_flops(model.rules[op]);
    if (flops == 0) continue;
    const DType dtype = model.tensor(model.graph().operators[op].inputs[0]).dtype;
    seconds_at_peak += flops / peak_flops(cluster.device, dtype);
  }
  const double micro_batches = static_cast<double>(setting.job.global_batch) /
                               static_cast<double>(batch_length(model.graph()).value_or(1));
  const double device_seconds = step_seconds * static_cast<double>(device_count(cluster));
  return device_seconds > 0 ? seconds_at_peak * micro_batches / device_seconds : 0;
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
  add_resident(ledger, pricer, choices);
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

MemoryBreakdown peak_memory(const Setting& setting, const Ledger& ledger,
                            const Recomputation& recomputation) {
  MemoryBreakdown held = ledger.resident;
  MemoryBreakdown peak = held;
  int64_t prefetched = 0;
  const auto visit = [&](const BlockCost& cost, Recompute recompute, int repeats) {
    const Footprint& footprint = cost.memory.footprints[recompute];
    MemoryBreakdown in_last = held + (footprint.kept * (repeats - 1)) + footprint.peak;
    in_last.gathered_weights += repeats > 1 ? cost.memory.gathered_bytes : prefetched;
    if (total(in_last) > total(peak)) peak = in_last;
    held = held + (footprint.kept * repeats);
    prefetched = cost.memory.gathered_bytes;
  };
  for_each_run(setting, ledger, recomputation, visit);
  return peak;
}

Estimate estimate_of(const Setting& setting, const Ledger& ledger,
                     const Recomputation& recomputation) {
  TimeBreakdown time = {.activation_traffic = ledger.collective_seconds,
                        .optimizer = ledger.optimizer_seconds};
  std::vector<TimedBlock> blocks;
  const auto visit = [&](const BlockCost& cost, Recompute recompute, int repeats) {
    const double again = cost.again[recompute];
    blocks.push_back({repeats, cost.kernels.forward + cost.collectives.forward,
                      cost.kernels.backward + cost.collectives.backward + again, cost.traffic});
    const double times = static_cast<double>(setting.micro_batches) * repeats;
    time.compute += times * (cost.kernels.forward + cost.kernels.backward);
    time.activation_traffic += times * (cost.collectives.forward + cost.collectives.backward);
    time.recompute += times * again;
  };
  for_each_run(setting, ledger, recomputation, visit);
  const Timeline timeline =
      run_timeline(blocks, setting.micro_batches, traits_of(setting.job.runtime).overlap);
  time.parameter_traffic = timeline.exposed;
  time.hidden_traffic = timeline.hidden;
  const double seconds = time.compute + time.recompute + time.activation_traffic +
                         time.parameter_traffic + time.optimizer;
  const MemoryBreakdown memory = peak_memory(setting, ledger, recomputation);
  return {
      seconds, total(memory), memory_limit(setting.job), model_flops_utilization(setting, seconds),
      time,    memory};
}

}  // namespace shardplan
