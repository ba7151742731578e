#include "planner/plan/pricer.h"

#include <algorithm>

#include "base/errors.h"
#include "device_matrix/shards.h"

namespace shardplan {

Pricer::Pricer(const Setting& setting, std::stop_token stop)
    : setting_(setting),
      stop_(std::move(stop)),
      activations_([this](StepKind kind, AxisSet axes, int64_t bytes) {
        return latency(kind, axes) + transfer(kind, axes, bytes);
      }),
      parameters_(std::bind_front(&Pricer::transfer, this)) {
  const DeviceMatrix& matrix = setting.mesh.matrix;
  for (uint32_t bits = 0; bits <= all_axes(matrix).bits(); ++bits) {
    spreads_.push_back(spread_of(matrix, AxisSet::from_bits(bits), setting.job.cluster));
  }
}

const Route& Pricer::value_route(TensorId tensor, const Layout& from, const Layout& to) {
  return route(tensor, element_bytes(model().tensor(tensor).dtype), from, to);
}

const Route& Pricer::gradient_route(TensorId tensor, const Layout& from, const Layout& to) {
  return route(tensor, gradient_element_bytes(model().tensor(tensor), setting_.job.runtime), from,
               to);
}

const Route& Pricer::sync_route(TensorId tensor, const Storage& storage) {
  const bool trained = model().tensor(tensor).needs_gradient;
  return gradient_route(tensor, trained ? storage.placement.gradient : storage.optimizer,
                        storage.optimizer);
}

const Route& Pricer::update_route(TensorId tensor, const Storage& storage) {
  const bool trained = model().tensor(tensor).needs_gradient;
  return value_route(tensor, storage.optimizer,
                     trained ? storage.placement.value : storage.optimizer);
}

double Pricer::latency(StepKind kind, AxisSet axes) const {
  return latency_seconds(setting_.job.cluster, spreads_[axes.bits()], kind);
}

double Pricer::transfer(StepKind kind, AxisSet axes, int64_t bytes) const {
  return transfer_seconds(setting_.job.cluster, spreads_[axes.bits()], kind, bytes);
}

std::vector<HaloExchange> Pricer::halos(OperatorId op, const Strategy& strategy) const {
  const Rule& rule = model().rules[op];
  if (rule.slides.empty()) return {};
  const Tensor& input = model().tensor(model().graph().operators[op].inputs[0]);
  return halos_for(rule, strategy, element_bytes(input.dtype));
}

std::optional<Dispatch> Pricer::dispatch(OperatorId op, const Strategy& strategy) const {
  const std::vector<TensorId>& inputs = model().graph().operators[op].inputs;
  if (inputs.empty()) return std::nullopt;
  return dispatch_for(model().rules[op], strategy, element_bytes(model().tensor(inputs[0]).dtype));
}

PassSeconds Pricer::kernels(OperatorId op, const Strategy& strategy) const {
  throw_if_stopped(stop_);
  const Rule& rule = model().rules[op];
  return kernel_seconds(
      setting_.job.cluster.device, call_of(model().graph(), model().graph().operators[op]), rule,
      local_sizes(rule, strategy), load_of(rule, strategy), traits_of(setting_.job.runtime));
}

ExchangeSeconds Pricer::exchanges(OperatorId op, const Strategy& strategy) const {
  ExchangeSeconds total;
  for (const HaloExchange& halo : halos(op, strategy)) {
    if (halo.bytes == 0) continue;
    const AxisSet axes = split_axes(halo.split.cuts);
    const double seconds =
        latency(StepKind::kPermute, axes) + transfer(StepKind::kPermute, axes, halo.bytes);
    total.forward += seconds;
    if (model().uses[model().use_of[op][0]].needs_gradient) total.backward += seconds;
  }
  if (const std::optional<Dispatch> sent = dispatch(op, strategy)) {
    const double there_and_back = 2 * (latency(StepKind::kAllToAll, sent->axes) +
                                       transfer(StepKind::kAllToAll, sent->axes, sent->bytes));
    total.forward += there_and_back;
    total.backward += there_and_back;
  }
  for (const Exchange& exchange : exchanges_for(model().rules[op], strategy)) {
    const double seconds = latency(StepKind::kAllReduce, exchange.axes) +
                           transfer(StepKind::kAllReduce, exchange.axes, exchange.bytes);
    if (exchange.pass == Pass::kForward) total.forward += seconds;
    if (exchange.pass == Pass::kBackward) total.backward += seconds;
    if (exchange.pass == Pass::kStep) total.step += seconds;
  }
  return total;
}

StorageCost Pricer::storage_cost(TensorId tensor, const Storage& storage) const {
  throw_if_stopped(stop_);
  const Tensor& facts = model().tensor(tensor);
  const Layout& stored = storage.placement.value;
  if (facts.kind != TensorKind::kParameter) return {.stored_bytes = shard_bytes(tensor, stored)};
  const Job& job = setting_.job;
  const StateBytes widths = state_bytes(facts, job.runtime, job.optimizer, storage.zero);
  const int64_t owned = largest_shard_elements(facts.shape, storage.optimizer);
  StorageCost cost = {
      widths.stored * largest_shard_elements(facts.shape, stored),
      widths.gradient * largest_shard_elements(facts.shape, storage.placement.gradient),
      widths.optimizer * owned};
  if (!facts.needs_gradient) return cost;
  // Both read and write what they change. The optimizer also reads the gradient and clears it.
  const RuntimeTraits traits = traits_of(job.runtime);
  if (!traits.fuses_accumulation) {
    cost.accumulate_seconds =
        streaming_seconds(job.cluster.device, 2 * static_cast<double>(cost.gradient_bytes));
  }
  cost.optimizer_seconds = streaming_seconds(
      job.cluster.device, 2 * traits.optimizer_sweeps * static_cast<double>(owned) *
                              (widths.stored + widths.gradient + widths.optimizer));
  return cost;
}

int64_t Pricer::shard_bytes(TensorId tensor, const Layout& layout) const {
  const Tensor& facts = model().tensor(tensor);
  return largest_shard_elements(facts.shape, layout) * element_bytes(facts.dtype);
}

int64_t Pricer::result_count(TensorId output) const {
  return count_role(model().structure.dims[output], Role::kBatch) > 0 ? setting_.micro_batches : 1;
}

const Route& Pricer::route(TensorId tensor, int element_bytes, const Layout& from,
                           const Layout& to) {
  throw_if_stopped(stop_);
  const Tensor& facts = model().tensor(tensor);
  Resharder& resharder = facts.kind == TensorKind::kParameter ? parameters_ : activations_;
  return resharder.route(facts.shape, element_bytes, from, to);
}

bool has_collective(const Route& route) {
  return std::ranges::any_of(route.steps, is_collective, &Step::kind);
}

}  // namespace shardplan
