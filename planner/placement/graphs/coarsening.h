// Choosing the nodes to merge, for one level of the multilevel search.
#pragma once

#include "planner/placement/graphs/effort.h"
#include "planner/placement/graphs/hypergraph.h"

namespace shardplan::graphs {

struct MergeRules {
  int heaviest = 0;           // no cluster grows past this weight
  int fewest = 0;             // merging ends at so many clusters
  bool favours_light = true;  // a neighbour's attraction is divided by its weight
};

// Merges nodes that share many small nets, but only those of one label.
Clustering cluster_nodes(const Hypergraph& graph, const std::vector<int>& labels,
                         const MergeRules& rules, Effort& effort);

}  // namespace shardplan::graphs
