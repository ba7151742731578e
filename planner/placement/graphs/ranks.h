// Parts on a cluster's devices.
#pragma once

#include "planner/placement/graphs/partition.h"

namespace shardplan::graphs {

// A rank for each part, from 0 up, such that few values pass between nodes: never more than with
// part i on rank i.
std::vector<int> ranks_for(const std::vector<Part>& parts, int64_t devices_per_node,
                           const std::stop_token& stop = {});

// With part i on rank i: one all-to-all, which lasts as long as the busiest link of any device.
ExchangeCost exchange_cost(const std::vector<Part>& parts, const Cluster& cluster,
                           int64_t value_bytes);

}  // namespace shardplan::graphs
