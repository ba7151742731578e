// The solver's whole world: pick one option per node, at least cost, under a memory limit.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace shardplan::solver {

using Cost = int64_t;

// An entry this large or larger marks an option, or a pair of options, as not allowed.
// So is an assignment whose costs add up to this much. Costs and usages are never negative.
constexpr Cost kForbidden = 1'000'000'000'000'000'000;

// Half open. An empty interval uses no memory.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;
};

struct Node {
  std::vector<Cost> costs;      // one per option
  std::vector<int64_t> usages;  // one per option, held throughout `live`
  Interval live;
};

// Row major: the cost of options (a, b) is costs[a * options of `to` + b].
// Several edges may join the same two nodes; their costs add.
// An edge from a node to itself counts along its diagonal.
struct Edge {
  int from = 0;
  int to = 0;
  std::vector<Cost> costs;
};

struct Problem {
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::optional<int64_t> usage_limit;  // at every point in time; equal is allowed
};

}  // namespace shardplan::solver
