// Improving a partition by moving single nodes.
#pragma once

#include "planner/placement/graphs/effort.h"
#include "planner/placement/graphs/hypergraph.h"

namespace shardplan::graphs {

struct Candidate {
  Owners owners;
  Score score;
};

// Relieves overloaded parts as far as single moves can, and then lowers the volume by the method
// of Fiduccia and Mattheyses. The score never gets worse.
Candidate refined(const Hypergraph& graph, Balance balance, Owners owners, Effort& effort);

}  // namespace shardplan::graphs
