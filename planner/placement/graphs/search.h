// The search for the partition of least volume.
#pragma once

#include <stop_token>

#include "planner/placement/graphs/hypergraph.h"

namespace shardplan::graphs {

struct SearchOptions {
  double effort = 1;  // scales the work; one descent is made even with 0
  uint64_t seed = 0;
  int threads = 0;  // changes only the speed
  std::stop_token stop;
};

// A part may be overloaded where a few heavy nodes make the capacity hard to keep.
Owners search_partition(const Hypergraph& graph, Balance balance, const SearchOptions& options);

}  // namespace shardplan::graphs
