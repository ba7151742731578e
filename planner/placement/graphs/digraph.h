// A directed graph whose vertices have the user's ids.
#pragma once

#include <cstdint>
#include <span>
#include <stop_token>
#include <vector>

namespace shardplan::graphs {

// They keep every index and every sum of weights within 32 bits, which METIS needs too.
constexpr int64_t kMostEdges = 100'000'000;
constexpr int64_t kMostVertices = 100'000'000;

using VertexId = uint64_t;

// Lists of indexes, laid end to end.
struct Lists {
  std::vector<int> starts = {0};
  std::vector<int> items;

  int count() const { return static_cast<int>(starts.size()) - 1; }
  int length(int list) const { return starts[list + 1] - starts[list]; }
  std::span<const int> operator[](int list) const {
    return {items.data() + starts[list], items.data() + starts[list + 1]};
  }
  // Makes a list of the items added since the last one.
  void close() { starts.push_back(static_cast<int>(items.size())); }
  bool operator==(const Lists&) const = default;
};

// For each of `count` items, the lists that hold it, in rising order.
Lists transposed(const Lists& lists, int count);

struct Edges {
  std::vector<VertexId> sources;
  std::vector<VertexId> targets;
  std::vector<VertexId> vertices;  // further ones, which need have no edge
};

enum class Direction : uint8_t { kAsGiven, kReversed, kUndirected };

// Vertices are indexed by rising id. Loops and repeated edges are kept.
struct Digraph {
  std::vector<VertexId> ids;
  Lists sources;  // of each vertex's in-edges

  int vertex_count() const { return sources.count(); }
  int64_t edge_count() const { return std::ssize(sources.items); }
};

// Throws BadInput if there is no vertex, or past the limits.
Digraph make_digraph(Edges edges, Direction direction = Direction::kAsGiven,
                     const std::stop_token& stop = {});

}  // namespace shardplan::graphs
