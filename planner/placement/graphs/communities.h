// Coarsening a large hypergraph in few steps.
#pragma once

#include "planner/placement/graphs/coarsening.h"

namespace shardplan::graphs {

// Label propagation: again and again, each node joins the cluster to which it has most edges. A
// node can leave a cluster that it joined by chance, so communities come out cleaner than by
// merging. No cluster mixes labels or grows past `heaviest`.
Clustering communities_of(const Hypergraph& graph, const std::vector<int>& labels, int heaviest,
                          Effort& effort);

}  // namespace shardplan::graphs
