#include "planner/placement/graphs/digraph.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/errors.h"

namespace shardplan::graphs {
namespace {

// Replaces each id by its index, and returns the ids in order. A radix sort takes linear time
// whatever the ids are, which a hash table does not.
std::vector<VertexId> renumber(std::vector<VertexId>& mentions, const std::stop_token& stop) {
  constexpr int kDigitBits = 11;
  constexpr size_t kDigits = size_t{1} << kDigitBits;
  const VertexId largest = std::ranges::max(mentions);
  std::vector<int> places(mentions.size());
  std::iota(places.begin(), places.end(), 0);
  std::vector<VertexId> next_mentions(mentions.size());
  std::vector<int> next_places(mentions.size());
  for (int shift = 0; shift < 64 && (largest >> shift) != 0; shift += kDigitBits) {
    throw_if_stopped(stop);
    std::vector<int> starts(kDigits + 1);
    for (const VertexId id : mentions) ++starts[((id >> shift) % kDigits) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (size_t index = 0; index < mentions.size(); ++index) {
      const int place = starts[(mentions[index] >> shift) % kDigits]++;
      next_mentions[place] = mentions[index];
      next_places[place] = places[index];
    }
    mentions.swap(next_mentions);
    places.swap(next_places);
  }
  std::vector<VertexId> ids;
  for (size_t index = 0; index < mentions.size(); ++index) {
    if (ids.empty() || ids.back() != mentions[index]) ids.push_back(mentions[index]);
    next_mentions[places[index]] = ids.size() - 1;
  }
  mentions.swap(next_mentions);
  return ids;
}

void check_size(size_t count, int64_t most, const char* what) {
  if (std::cmp_greater(count, most)) {
    refuse("the graph has {} {}, and the limit is {}", count, what, most);
  }
}

}  // namespace

Lists transposed(const Lists& lists, int count) {
  Lists holders{std::vector<int>(count + 1), std::vector<int>(lists.items.size())};
  for (const int item : lists.items) ++holders.starts[item + 1];
  std::partial_sum(holders.starts.begin(), holders.starts.end(), holders.starts.begin());
  std::vector<int> ends = holders.starts;
  for (int list = 0; list < lists.count(); ++list) {
    for (const int item : lists[list]) holders.items[ends[item]++] = list;
  }
  return holders;
}

Digraph make_digraph(Edges edges, Direction direction, const std::stop_token& stop) {
  const size_t count = edges.sources.size();
  if (count != edges.targets.size()) {
    refuse("there are {} sources but {} targets; each edge needs one of each", count,
           edges.targets.size());
  }
  if (count == 0 && edges.vertices.empty()) refuse("the graph has no edges and no vertices");
  check_size(direction == Direction::kUndirected ? 2 * count : count, kMostEdges, "directed edges");
  check_size(edges.vertices.size(), kMostVertices, "vertices");

  std::vector<VertexId> ends = std::move(edges.sources);
  ends.reserve((2 * count) + edges.vertices.size());
  ends.insert(ends.end(), edges.targets.begin(), edges.targets.end());
  ends.insert(ends.end(), edges.vertices.begin(), edges.vertices.end());
  edges = Edges();
  Digraph graph{.ids = renumber(ends, stop)};
  check_size(graph.ids.size(), kMostVertices, "vertices");

  const auto each_edge = [&](const auto& visit) {
    throw_if_stopped(stop);
    for (size_t edge = 0; edge < count; ++edge) {
      const auto left = static_cast<int>(ends[edge]);
      const auto right = static_cast<int>(ends[count + edge]);
      if (direction != Direction::kReversed) visit(left, right);
      if (direction == Direction::kReversed ||
          (direction == Direction::kUndirected && left != right)) {
        visit(right, left);
      }
    }
  };
  std::vector<int>& starts = graph.sources.starts;
  starts.assign(graph.ids.size() + 1, 0);
  each_edge([&](int /*source*/, int target) { ++starts[target + 1]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  graph.sources.items.resize(starts.back());
  std::vector<int> filled = starts;
  each_edge([&](int source, int target) { graph.sources.items[filled[target]++] = source; });
  return graph;
}

}  // namespace shardplan::graphs
