// Hardware with figures that make sums easy to check by hand.
#pragma once

#include "planner/cost/cluster.h"

namespace shardplan {

// Achieved, a device does 100 16-bit or 10 float32 matmul FLOPs a second and streams 1,000 bytes.
// Links carry 100 bytes a second inside a node, and 10 between nodes.
inline Cluster round_cluster(int64_t nodes = 1, int64_t devices_per_node = 1) {
  return {.device = {.peak_flops = 200,
                     .peak_float32_flops = 20,
                     .matmul_efficiency = 0.5,
                     .attention_efficiency = 0.25,
                     .memory_bandwidth = 2000,
                     .memory_efficiency = 0.5},
          .nodes = nodes,
          .devices_per_node = devices_per_node,
          .inside_node = {.bandwidth = 200, .efficiency = 0.5, .latency = 1},
          .between_nodes = {.bandwidth = 40, .efficiency = 0.25, .latency = 100}};
}

}  // namespace shardplan
