// The solver's whole world: pick one option per node, at least cost, under a memory limit.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace shardplan::solver {

using Cost = int64_t;

// Holds a product of two int64_t, or any sum of them.
__extension__ using Wide = __int128;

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

// The cost of options (a, b) is entry a * (options of `to`) + b of the table.
// Several edges may join the same two nodes; their costs add.
// An edge from a node to itself counts along its diagonal.
struct Edge {
  int from = 0;
  int to = 0;
  int table = 0;  // of Problem::tables
};

struct Problem {
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<std::vector<Cost>> tables;  // edges may share one, as those of repeated layers do
  std::optional<int64_t> usage_limit;     // at every point in time; equal is allowed
};

// Adds an edge with a table of its own.
inline void add_edge(Problem& problem, int from, int to, std::vector<Cost> costs) {
  problem.edges.push_back({from, to, static_cast<int>(problem.tables.size())});
  problem.tables.push_back(std::move(costs));
}

}  // namespace shardplan::solver
