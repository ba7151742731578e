// One descent to a coarse hypergraph and back, refining on the way up.
#pragma once

#include "planner/placement/graphs/refining.h"

namespace shardplan::graphs {

// METIS splits the coarsest level.
Candidate from_scratch(const Hypergraph& graph, Balance balance, Effort& effort);

// A V-cycle from `base`, which merges only nodes that both partitions keep together. So whole
// regions can move as `other` has them. The result is no worse than `base`.
Candidate recombined(const Hypergraph& graph, Balance balance, const Owners& base,
                     const Owners& other, Effort& effort);

}  // namespace shardplan::graphs
