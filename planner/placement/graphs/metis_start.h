// A first partition, from METIS.
#pragma once

#include "planner/placement/graphs/effort.h"
#include "planner/placement/graphs/hypergraph.h"

namespace shardplan::graphs {

// Bisects, again and again, the undirected graph that joins each net's sender to its other pins.
// Parts may be overloaded. It may be called from several threads.
Owners metis_start(const Hypergraph& graph, Balance balance, Effort& effort);

}  // namespace shardplan::graphs
