// Filling parts by weight alone.
#pragma once

#include <span>

#include "planner/placement/graphs/hypergraph.h"

namespace shardplan::graphs {

std::vector<int> loads_of(std::span<const int> weights, const Owners& owners, int parts);

// Places the heaviest items first: each in its `wanted` part while it fits there, and otherwise in
// the lightest. `wanted` may be empty. The parts begin with `loads`, and may end overloaded.
Owners packed(std::span<const int> weights, std::vector<int> loads, const Owners& wanted = {},
              int capacity = 0);

}  // namespace shardplan::graphs
