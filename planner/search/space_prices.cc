#include "planner/search/space_prices.h"

#include <algorithm>

#include "planner/plan/block_memory.h"
#include "planner/plan/fusion.h"

namespace shardplan {
namespace {

// Under recomputation only the repeat that is running holds what it saves.
Usage saved_usage(const Model& model, int segment, int64_t bytes) {
  const int64_t all = bytes * model.folded.segments[segment].repeats;
  return {all, all, is_recomputable(model, segment) ? bytes : all};
}

double per_step(const Pricer& pricer, int times) {
  return static_cast<double>(pricer.setting().micro_batches) * times;
}

double latency_of(const Pricer& pricer, const Route& route) {
  double seconds = 0;
  for (const Step& step : route.steps) seconds += pricer.latency(step.kind, step.axes);
  return seconds;
}

Usage operator_usage(const Pricer& pricer, OperatorId op, const OperatorLayouts& layouts) {
  const Model& model = pricer.model();
  const Rule& rule = model.rules[op];
  const std::vector<TensorId>& outputs = model.graph().operators[op].outputs;
  const auto bytes = [&](int output) {
    return pricer.shard_bytes(outputs[output], layouts.outputs[output].value);
  };
  int64_t saved = 0;
  int64_t selectively_dropped = 0;
  if (model.tensor(outputs[0]).needs_gradient) {
    const ScratchBytes scratch = scratch_bytes(rule, local_sizes(rule, layouts.strategy));
    saved = scratch.saved;
    if (recomputes_selectively(rule)) selectively_dropped = scratch.saved;
    for (const int output : rule.saved_outputs) saved += bytes(output);
  }
  Usage usage = saved_usage(model, model.segment_of[op], saved);
  usage.selective -= selectively_dropped * model.repeats_of(op);
  for (int output = 0; output < count(outputs); ++output) {
    if (model.is_carried[outputs[output]]) usage.full += bytes(output) * model.repeats_of(op);
  }
  return usage;
}

double settling_seconds(Pricer& pricer, OperatorId op, const OperatorLayouts& layouts) {
  const Graph& graph = pricer.model().graph();
  double seconds = 0;
  for (int index = 0; index < count(layouts.outputs); ++index) {
    const TensorId output = graph.operators[op].outputs[index];
    if (!pricer.model().is_output[output]) continue;
    const Placement& placement = layouts.outputs[index];
    seconds += static_cast<double>(pricer.result_count(output)) *
               pricer.value_route(output, placement.value, placement.gradient).cost;
  }
  return seconds;
}

}  // namespace

SpaceNode operator_node(Pricer& pricer, OperatorId op, const std::vector<Candidate>& candidates) {
  const Model& model = pricer.model();
  const double times = per_step(pricer, model.repeats_of(op));
  SpaceNode node = {.segment = model.segment_of[op]};
  const bool recomputable = node.in_layers = is_recomputable(model, node.segment);
  const double launch_seconds = pricer.setting().job.cluster.device.launch_seconds;
  for (const Candidate& candidate : candidates) {
    const PassSeconds kernels = pricer.kernels(op, candidate.layouts.strategy);
    const ExchangeSeconds exchanges = pricer.exchanges(op, candidate.layouts.strategy);
    const double forward = times * (kernels.forward + exchanges.forward);
    const double once =
        (model.repeats_of(op) * exchanges.step) + settling_seconds(pricer, op, candidate.layouts);
    const int launches = (kernels.forward > 0 ? 1 : 0) + (kernels.backward > 0 ? 1 : 0);
    node.prices.push_back(
        {.foreground = forward + (times * (kernels.backward + exchanges.backward)) + once,
         .again = recomputable ? forward : 0,
         .foreground_overhead = times * launches * launch_seconds});
    node.usages.push_back(operator_usage(pricer, op, candidate.layouts));
  }
  return node;
}

SpaceNode use_node(const Pricer& pricer, const UseSite& site,
                   const std::vector<Delivery>& deliveries, int64_t regather_bytes) {
  const Model& model = pricer.model();
  const bool keeps = site.keeps && !is_fused_gate(pricer.setting(), site);
  SpaceNode node = {.prices = std::vector<Price>(deliveries.size()),
                    .segment = site.segment,
                    .in_layers = is_recomputable(model, site.segment)};
  for (const Delivery& delivery : deliveries) {
    const int64_t bytes = delivery.regather
                              ? regather_bytes
                              : pricer.shard_bytes(site.tensor, delivery.placement.value);
    node.usages.push_back(saved_usage(model, site.segment, keeps ? bytes : 0));
  }
  return node;
}

SpaceNode storage_node(Pricer& pricer, TensorId tensor, const std::vector<StorageOption>& options) {
  const Model& model = pricer.model();
  const int copies = model.folded.copies[tensor];
  const bool is_parameter = model.tensor(tensor).kind == TensorKind::kParameter;
  const bool in_last_segment = model.first_segment[tensor] + 1 == count(model.folded.segments);
  SpaceNode node = {.per_sample = model.tensor(tensor).batch_dim.has_value()};
  for (const StorageOption& option : options) {
    const Storage& storage = option.storage;
    const StorageCost cost = pricer.storage_cost(tensor, storage);
    const double accumulating = per_step(pricer, copies) * cost.accumulate_seconds;
    Price price = {.foreground = accumulating + (copies * cost.optimizer_seconds),
                   .foreground_overhead = accumulating};
    if (is_parameter) {
      price.background = copies * (pricer.sync_route(tensor, storage).cost +
                                   pricer.update_route(tensor, storage).cost);
    }
    int64_t bytes = copies * (cost.stored_bytes + cost.gradient_bytes + cost.optimizer_bytes);
    if (storage.zero == 3 && (!storage.regather || in_last_segment)) {
      bytes += (storage.regather ? 1 : copies) * pricer.shard_bytes(tensor, option.gathered);
    }
    node.prices.push_back(price);
    node.usages.push_back({bytes, bytes, bytes});
  }
  return node;
}

Price arrival_price(Pricer& pricer, const UseSite& site, const Placement& origin,
                    const Placement& delivered, bool regather, int times) {
  const Model& model = pricer.model();
  const Route& forward = pricer.value_route(site.tensor, origin.value, delivered.value);
  const Route& backward = pricer.gradient_route(
      site.tensor, site.needs_gradient ? delivered.gradient : origin.gradient, origin.gradient);
  const double scale = per_step(pricer, times);
  const int forwards = regather && site.saved ? 2 : 1;
  const double seconds = scale * ((forwards * forward.cost) + backward.cost);
  if (model.tensor(site.tensor).kind == TensorKind::kParameter) {
    return {.background = seconds, .background_overhead = seconds};
  }
  return {.foreground = seconds,
          .again = is_recomputable(model, site.segment) ? scale * forward.cost : 0,
          .foreground_overhead =
              scale * ((forwards * latency_of(pricer, forward)) + latency_of(pricer, backward))};
}

}  // namespace shardplan
