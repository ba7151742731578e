// How long a collective takes, inside a node and between nodes.
#pragma once

#include <cstdint>

#include "device_matrix/reshard.h"
#include "planner/cost/cluster.h"

namespace shardplan {

// How the worst placed of some groups lies on the nodes.
struct Spread {
  int64_t per_node = 1;
  int64_t nodes = 1;
  bool operator==(const Spread&) const = default;
};

// The matrix covers the cluster, with its devices in order. Where groups and nodes do not line up,
// the answer errs toward more nodes.
Spread spread_of(const DeviceMatrix& matrix, AxisSet axes, const Cluster& cluster);

// A collective takes the sum of these two. `bytes` is the largest shard, before or after.
double latency_seconds(const Cluster& cluster, Spread spread, StepKind kind);
double transfer_seconds(const Cluster& cluster, Spread spread, StepKind kind, int64_t bytes);

}  // namespace shardplan
