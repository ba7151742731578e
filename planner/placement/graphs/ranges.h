// Partitions into ranges of consecutive nodes.
#pragma once

#include <span>
#include <stop_token>

#include "planner/placement/graphs/hypergraph.h"

namespace shardplan::graphs {

// The least capacity with which so many ranges hold all the weights.
int least_range_capacity(std::span<const int> weights, int parts);

// The ranges of least volume, given at least that capacity. It is exact where the parts together
// have at most one part's capacity to spare and are at most 32. Otherwise each boundary is sought
// only near that of the most even ranges.
Owners best_ranges(const Hypergraph& graph, Balance balance, const std::stop_token& stop = {});

}  // namespace shardplan::graphs
