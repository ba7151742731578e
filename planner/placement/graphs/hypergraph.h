// The problem that the search sees. A vertex and its out-neighbours form a net, and the vertex's
// value is sent to every part that the net touches but its own.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "planner/placement/graphs/digraph.h"

namespace shardplan::graphs {

// The part of each node.
using Owners = std::vector<int>;

struct Hypergraph {
  std::vector<int> node_weights;  // in-edges
  std::vector<int> net_weights;
  Lists pins;  // of each net: two or more distinct nodes, the sender first
  Lists nets;  // of each node

  int node_count() const { return static_cast<int>(node_weights.size()); }
  int net_count() const { return pins.count(); }
  int64_t pin_count() const { return std::ssize(pins.items); }
};

struct Balance {
  int parts = 1;
  int capacity = 0;  // the most that a part may weigh
};

// Less is better.
struct Score {
  int64_t overload = 0;
  int64_t volume = 0;
  auto operator<=>(const Score&) const = default;
};

Hypergraph hypergraph_of(const Digraph& graph);

// The coarser node that each node becomes. With -1 it is left out, as all of its nets' pins must
// be.
struct Clustering {
  std::vector<int> cluster_of;
  int count = 0;
};

// Any partition of the result has the volume of the one that it stands for.
Hypergraph contracted(const Hypergraph& graph, const Clustering& clustering);

// The connected components.
Clustering components_of(const Hypergraph& graph);

}  // namespace shardplan::graphs
