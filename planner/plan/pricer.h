// The one source of routes and times, for the search's tables and for the plan alike.
#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

#include "device_matrix/reshard.h"
#include "planner/cost/collectives.h"
#include "planner/cost/compute.h"
#include "planner/cost/training_state.h"
#include "planner/plan/choices.h"
#include "planner/plan/setting.h"

namespace shardplan {

// Seconds in which compute waits for an operator's halos, dispatch and exchanges.
struct ExchangeSeconds {
  double forward = 0;
  double backward = 0;
  double step = 0;
};

// What a parameter's storage costs apart from its traffic.
struct StorageCost {
  int64_t stored_bytes = 0;
  int64_t gradient_bytes = 0;
  int64_t optimizer_bytes = 0;
  double accumulate_seconds = 0;  // each micro-batch
  double optimizer_seconds = 0;
};

// It remembers routes, so each thread needs its own. The setting must outlive it.
// Once a stop is requested, asking for a route, a kernel or a storage cost throws Cancelled.
class Pricer {
 public:
  explicit Pricer(const Setting& setting, std::stop_token stop = {});
  Pricer(const Pricer&) = delete;
  Pricer& operator=(const Pricer&) = delete;

  const Setting& setting() const { return setting_; }
  const Model& model() const { return setting_.model; }
  const std::stop_token& stop() const { return stop_; }

  // A route's cost is in seconds. A parameter's leaves out latency, which is paid once per bucket.
  const Route& value_route(TensorId tensor, const Layout& from, const Layout& to);
  const Route& gradient_route(TensorId tensor, const Layout& from, const Layout& to);

  // Once a step. Both are empty for a tensor without a gradient.
  const Route& sync_route(TensorId tensor, const Storage& storage);
  const Route& update_route(TensorId tensor, const Storage& storage);

  double latency(StepKind kind, AxisSet axes) const;
  double transfer(StepKind kind, AxisSet axes, int64_t bytes) const;
  std::vector<HaloExchange> halos(OperatorId op, const Strategy& strategy) const;
  std::optional<Dispatch> dispatch(OperatorId op, const Strategy& strategy) const;
  PassSeconds kernels(OperatorId op, const Strategy& strategy) const;
  ExchangeSeconds exchanges(OperatorId op, const Strategy& strategy) const;
  StorageCost storage_cost(TensorId tensor, const Storage& storage) const;
  int64_t shard_bytes(TensorId tensor, const Layout& layout) const;

  // How often a step settles an output's pending sum.
  int64_t result_count(TensorId output) const;

 private:
  const Route& route(TensorId tensor, int element_bytes, const Layout& from, const Layout& to);

  const Setting& setting_;
  std::stop_token stop_;
  std::vector<Spread> spreads_;  // by the bits of an axis set
  Resharder activations_;
  Resharder parameters_;
};

bool has_collective(const Route& route);

}  // namespace shardplan
