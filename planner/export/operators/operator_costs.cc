#include "planner/export/operators/operator_costs.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>

#include "planner/cost/collectives.h"
#include "planner/cost/compute.h"
#include "planner/export/operators/mindspore.h"

namespace shardplan {
namespace {

int64_t operand_bytes(const Tensor& tensor, const Dims& dims, const std::vector<int64_t>& sizes) {
  return elements_of(dims, sizes) * element_bytes(tensor.dtype);
}

std::vector<int64_t> busiest_sizes(const SingleOperator& single, const Strategy& strategy) {
  std::vector<int64_t> sizes = local_sizes(single.rule, strategy);
  if (!single.manual_shards.empty()) {
    const auto rows = [](const ManualShard& shard) { return shard.rows.length(); };
    sizes[single.rule.inputs[0].front().front()] =
        rows(std::ranges::max(single.manual_shards, {}, rows));
  }
  return sizes;
}

double traffic_seconds(const SingleOperator& single, const OperatorSharding& sharding,
                       const std::vector<int64_t>& sizes, const CollectivePrice& price) {
  using enum StepKind;
  const Rule& rule = single.rule;
  double seconds = 0;
  const auto add = [&](StepKind kind, AxisSet axes, int64_t bytes) {
    if (!axes.empty() && bytes > 0) seconds += price(kind, axes, bytes);
  };
  for (int input = 0; input < count(single.inputs); ++input) {
    const int64_t bytes = operand_bytes(single.inputs[input], rule.inputs[input], sizes);
    const AxisSet gathered = sharding.inputs[input].gathered;
    add(kAllGather, gathered, bytes);
    if (!single.inputs[input].needs_gradient) continue;
    add(kReduceScatter, gathered, bytes);
    add(kAllReduce, sharding.kernel.inputs[input].gradient.pending - gathered, bytes);
  }
  const int width = element_bytes(single.inputs[0].dtype);
  for (const HaloExchange& halo : halos_for(rule, sharding.kernel.strategy, width)) {
    add(kPermute, split_axes(halo.split.cuts), halo.bytes);
    if (single.inputs[0].needs_gradient) add(kPermute, split_axes(halo.split.cuts), halo.bytes);
  }
  for (const Exchange& exchange : sharding.statistics) {
    add(kAllReduce, exchange.axes, exchange.bytes);
  }
  if (const std::optional<ForwardReduction>& reduction = sharding.reduction) {
    const int64_t bytes = operand_bytes(single.outputs[0], rule.outputs[0], sizes);
    add(reduction->kind, reduction->axes, bytes);
    if (reduction->kind == kReduceScatter) add(kAllGather, reduction->axes, bytes);
  }
  return seconds;
}

// Hands out the devices to the factors that the inputs can split, in every way up to the cap.
class StrategyWalk {
 public:
  StrategyWalk(const SingleOperator& single, int64_t devices)
      : single_(single), divisors_(divisors(devices)), counts_(single.leaders.size(), 1) {
    std::set<FactorId> splittable;
    for (const Dim& dim : single.rule.inputs | std::views::join) {
      for (const FactorId factor : dim) {
        if (single.rule.factors[factor].kind == FactorKind::kWhole) continue;
        splittable.insert(single.leaders[factor]);
      }
    }
    factors_.assign(splittable.begin(), splittable.end());
    for (SplitCounts& strategy : exceptional_strategies(single, devices)) {
      found_.insert(std::move(strategy));
    }
    walk(0, devices);
  }

  const std::set<SplitCounts>& found() const { return found_; }
  bool capped() const { return tried_ > kMostStrategies; }

 private:
  // Large counts first, so that a capped walk has strategies that use every device.
  void walk(int place, int64_t devices) {
    if (place == count(factors_)) {
      if (++tried_ <= kMostStrategies) found_.insert(split_counts(single_, counts_));
      return;
    }
    const FactorId factor = factors_[place];
    for (auto parts = divisors_.rbegin(); parts != divisors_.rend() && !capped(); ++parts) {
      if (devices % *parts != 0 || *parts > single_.rule.factors[factor].size) continue;
      counts_[factor] = *parts;
      walk(place + 1, devices / *parts);
    }
  }

  const SingleOperator& single_;
  std::vector<int64_t> divisors_;
  std::vector<FactorId> factors_;
  FactorCounts counts_;
  std::set<SplitCounts> found_;
  int tried_ = 0;
};

std::optional<OperatorSharding> sharding_if_valid(const SingleOperator& single,
                                                  const SplitCounts& strategy, int64_t devices) {
  try {
    return shard_operator(single, strategy, devices);
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

}  // namespace

CollectivePrice price_by_links(const DeviceMatrix& matrix, const Cluster& cluster) {
  return [matrix, cluster](StepKind kind, AxisSet axes, int64_t bytes) {
    const Spread spread = spread_of(matrix, axes, cluster);
    return latency_seconds(cluster, spread, kind) + transfer_seconds(cluster, spread, kind, bytes);
  };
}

OperatorCost operator_cost(const SingleOperator& single, const OperatorSharding& sharding,
                           const Cluster& cluster) {
  const Rule& rule = single.rule;
  const std::vector<int64_t> sizes = busiest_sizes(single, sharding.kernel.strategy);
  const PassSeconds kernels = kernel_seconds(cluster.device, call_of(single), rule, sizes,
                                             load_of(rule, sharding.kernel.strategy));
  const ScratchBytes scratch = scratch_bytes(rule, sizes);
  OperatorCost cost = {.compute_seconds = kernels.forward + kernels.backward,
                       .traffic_seconds = traffic_seconds(single, sharding, sizes,
                                                          price_by_links(sharding.matrix, cluster)),
                       .memory_bytes = scratch.saved + scratch.passing};
  for (int input = 0; input < count(single.inputs); ++input) {
    cost.memory_bytes += operand_bytes(single.inputs[input], rule.inputs[input], sizes);
  }
  if (rule.work.kernel == Kernel::kView) return cost;
  for (int output = 0; output < count(single.outputs); ++output) {
    cost.memory_bytes += operand_bytes(single.outputs[output], rule.outputs[output], sizes);
  }
  return cost;
}

ValidStrategies valid_strategies(const SingleOperator& single, int64_t devices,
                                 const Cluster& cluster, const std::stop_token& stop) {
  const StrategyWalk walk(single, devices);
  ValidStrategies valid = {.capped = walk.capped()};
  for (const SplitCounts& strategy : walk.found()) {
    throw_if_stopped(stop);
    const std::optional<OperatorSharding> sharding = sharding_if_valid(single, strategy, devices);
    if (!sharding) continue;
    valid.strategies.push_back(
        {strategy, sharding->matrix, sharding->repeats, operator_cost(single, *sharding, cluster)});
  }
  std::ranges::sort(valid.strategies, [](const PricedStrategy& a, const PricedStrategy& b) {
    return std::forward_as_tuple(a.cost.seconds(), a.cost.memory_bytes, b.strategy) <
           std::forward_as_tuple(b.cost.seconds(), b.cost.memory_bytes, a.strategy);
  });
  return valid;
}

}  // namespace shardplan
