// What one operator's strategies are predicted to cost, and which there are.
#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

#include "planner/cost/cluster.h"
#include "planner/export/operators/operator_sharding.h"

namespace shardplan {

// In seconds, with the matrix on the cluster's first devices, in order.
CollectivePrice price_by_links(const DeviceMatrix& matrix, const Cluster& cluster);

// On the busiest device, forward and backward. Every floating input takes a gradient.
struct OperatorCost {
  double compute_seconds = 0;
  double traffic_seconds = 0;
  int64_t memory_bytes = 0;  // the operands and the kernel's scratch

  double seconds() const { return compute_seconds + traffic_seconds; }
};

OperatorCost operator_cost(const SingleOperator& single, const OperatorSharding& sharding,
                           const Cluster& cluster);

struct PricedStrategy {
  SplitCounts strategy;
  DeviceMatrix matrix;
  int64_t repeats = 1;
  OperatorCost cost;
};

constexpr int kMostStrategies = 20'000;

struct ValidStrategies {
  std::vector<PricedStrategy> strategies;  // the fastest first, and of equals the smallest
  bool capped = false;                     // no more than kMostStrategies were tried
};

// All that shard_operator takes. A ReLU of [64, 32] on 8 devices has 10.
ValidStrategies valid_strategies(const SingleOperator& single, int64_t devices,
                                 const Cluster& cluster, const std::stop_token& stop = {});

}  // namespace shardplan
