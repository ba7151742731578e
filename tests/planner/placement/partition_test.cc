#include "planner/placement/graphs/partition.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <thread>
#include <tuple>

#include "planner/placement/graphs/ranks.h"
#include "planner/placement/graphs/split.h"
#include "tests/support/property.h"

namespace shardplan::graphs {
namespace {

using Delivery = std::tuple<int, int, VertexId>;  // from, to, and whose value
using OwnerById = std::map<VertexId, int>;

void add_edge(Edges& edges, VertexId source, VertexId target) {
  edges.sources.push_back(source);
  edges.targets.push_back(target);
}

// With loops, repeats, gaps in the ids, a hub, and a vertex that may have no edge.
Edges drawn_edges(int most_vertices, int most_edges) {
  const int last = draw(0, most_vertices - 1);
  const auto vertex = [&](int most) { return static_cast<VertexId>(draw(0, most)) << 37; };
  Edges edges{.vertices = {vertex(last)}};
  for (int left = draw(0, most_edges); left > 0; --left) {
    const VertexId source = vertex(last);
    add_edge(edges, source, vertex(draw(0, 9) == 0 ? 0 : last));
  }
  return edges;
}

Edges grid_edges(VertexId side) {
  Edges edges;
  for (VertexId vertex = 0; vertex < side * side; ++vertex) {
    if (vertex % side > 0) add_edge(edges, vertex, vertex - 1);
    if (vertex >= side) add_edge(edges, vertex, vertex - side);
  }
  return edges;
}

std::set<Delivery> deliveries_needed(const Edges& edges, const OwnerById& owners) {
  std::set<Delivery> needed;
  for (size_t edge = 0; edge < edges.sources.size(); ++edge) {
    const int from = owners.at(edges.sources[edge]);
    const int to = owners.at(edges.targets[edge]);
    if (from != to) needed.emplace(from, to, edges.sources[edge]);
  }
  return needed;
}

int64_t most_in_edges(const Edges& edges, const OwnerById& owners) {
  std::map<int, int64_t> loads;
  int64_t most = 0;
  for (const VertexId target : edges.targets) most = std::max(most, ++loads[owners.at(target)]);
  return most;
}

// From the edges as they were given.
void assert_valid_partition(const Edges& edges, const Digraph& graph, const Partition& result) {
  OwnerById owners;
  std::vector<Delivery> sent;
  for (int index = 0; index < std::ssize(result.parts); ++index) {
    RC_ASSERT(std::ranges::is_sorted(result.parts[index].vertices));
    for (const int vertex : result.parts[index].vertices) {
      RC_ASSERT(owners.emplace(graph.ids[vertex], index).second);
    }
    for (const Send& send : result.parts[index].sends) {
      RC_ASSERT(!send.vertices.empty());
      for (const int vertex : send.vertices) sent.emplace_back(index, send.to, graph.ids[vertex]);
    }
  }
  RC_ASSERT(owners.contains(edges.vertices.front()));
  RC_ASSERT(std::ranges::equal(sent, deliveries_needed(edges, owners)));
  RC_ASSERT(result.volume == std::ssize(sent));
  const bool is_within = 100 * most_in_edges(edges, owners) * std::ssize(result.parts) <=
                         103 * std::ssize(edges.sources);
  RC_ASSERT(is_within || (!result.is_balanced && !result.warnings.empty()));
}

// The least volume of all partitions within the capacity, or of all into ranges.
int64_t least_volume(const Edges& edges, const Digraph& graph, const Partition& result,
                     bool in_ranges) {
  const auto parts = static_cast<int>(result.parts.size());
  OwnerById owners;
  const std::function<int64_t(int, int)> least_from = [&](int vertex, int highest) -> int64_t {
    if (vertex == graph.vertex_count()) {
      if (most_in_edges(edges, owners) > result.capacity) return INT64_MAX;
      return std::ssize(deliveries_needed(edges, owners));
    }
    int64_t least = INT64_MAX;
    for (int part = in_ranges ? highest : 0; part <= std::min(highest + 1, parts - 1); ++part) {
      owners[graph.ids[vertex]] = part;
      least = std::min(least, least_from(vertex + 1, std::max(highest, part)));
    }
    return least;
  };
  return least_from(0, 0);
}

TEST_CASE("any graph gets a valid partition, balanced or said not to be") {
  check_property(300, [] {
    const Edges edges = drawn_edges(draw_from<int>({5, 60, 600}), 900);
    const Digraph graph = make_digraph(edges);
    PartitionOptions options{.parts = draw_from<int>({1, 2, 3, 7, 16, 100}),
                             .is_contiguous = draw(0, 2) == 0,
                             .search = {.effort = 0.02, .threads = 1}};
    if (draw(0, 1) == 1) options.cluster = parse_cluster_preset("h100:25x4");
    const Partition result = partition(graph, options);
    RC_ASSERT(std::ssize(result.parts) == options.parts);
    assert_valid_partition(edges, graph, result);
  });
}

TEST_CASE("ranges have the least volume of all ranges within the balance") {
  check_property(200, [] {
    const Edges edges = drawn_edges(16, 60);
    const Digraph graph = make_digraph(edges);
    PartitionOptions options{.parts = draw(1, 4), .is_contiguous = true};
    if (partition(graph, options).is_balanced) options.imbalance = 0.25;
    const Partition result = partition(graph, options);
    for (const Part& part : result.parts) {
      if (part.vertices.empty()) continue;
      RC_ASSERT(part.vertices.back() - part.vertices.front() + 1 == std::ssize(part.vertices));
    }
    RC_ASSERT(result.volume == least_volume(edges, graph, result, /*in_ranges=*/true));
  });
}

TEST_CASE("on small graphs the search is near the least volume of all") {
  int64_t found = 0;
  int64_t least = 0;
  check_property(100, [&] {
    const Edges edges = drawn_edges(9, 20);
    const Digraph graph = make_digraph(edges);
    const Partition result = partition(graph, {.parts = 2, .search = {.threads = 1}});
    found += result.volume;
    least += least_volume(edges, graph, result, /*in_ranges=*/false);
  });
  CHECK(least <= found);
  CHECK(found <= least + (least / 10));
}

TEST_CASE("a move gains what was promised, with or without the table of gains") {
  check_property(30, [] {
    Edges edges = drawn_edges(12, 60);
    // So many vertices and parts leave no room for the table.
    const int further = draw(0, 1) * 5000;
    for (int vertex = 0; vertex < further; ++vertex) edges.vertices.push_back(UINT64_MAX - vertex);
    const Hypergraph graph = hypergraph_of(make_digraph(edges));
    const Balance balance{.parts = further > 0 ? kMostParts : 3, .capacity = 100};
    Effort effort(0, {});
    Split split(graph, balance, Owners(graph.node_count()), effort);
    for (int step = 0; step < 20; ++step) {
      const int node = draw(0, graph.node_count() - further - 1);
      const Move move = split.best_move(node, /*anywhere=*/true);
      const int64_t before = split.score().volume;
      split.move(node, move.to);
      RC_ASSERT(split.score().volume == before - move.gain);
    }
    RC_ASSERT(split.score() == Split(graph, balance, split.owners(), effort).score());
  });
}

TEST_CASE("a grid is cut no worse than into squares, the same on any number of threads") {
  const Digraph graph = make_digraph(grid_edges(40), Direction::kUndirected);
  const Partition alone = partition(graph, {.parts = 4, .search = {.effort = 0.1, .threads = 1}});
  const Partition shared = partition(graph, {.parts = 4, .search = {.effort = 0.1, .threads = 3}});
  CHECK(alone.volume <= 4 * 40);
  CHECK(alone.parts == shared.parts);
}

TEST_CASE("another thread that calls rand() does not change a partition") {
  const Digraph graph = make_digraph(grid_edges(40), Direction::kUndirected);
  const PartitionOptions options{.parts = 7, .search = {.effort = 0.05, .threads = 1}};
  const Partition alone = partition(graph, options);
  const std::jthread other([](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::ignore = std::rand();
  });
  CHECK(partition(graph, options).parts == alone.parts);
}

TEST_CASE("one descent finds the communities planted in a large graph") {
  constexpr int kVertices = 24'000;
  constexpr int kCommunities = 80;
  Effort dice(1, {});
  Edges edges;
  OwnerById planted;
  for (int source = 0; source < kVertices; ++source) {
    planted[source] = source % 4;
    for (int edge = 0; edge < 10; ++edge) {
      const int near =
          (dice.below(kVertices / kCommunities) * kCommunities) + (source % kCommunities);
      add_edge(edges, source, dice.below(20) == 0 ? dice.below(kVertices) : near);
    }
  }
  const Partition result = partition(make_digraph(edges), {.parts = 4, .search = {.effort = 0}});
  CHECK(result.is_balanced);
  CHECK(result.volume <= std::ssize(deliveries_needed(edges, planted)));
}

TEST_CASE("small components are not cut") {
  Edges edges;
  for (VertexId vertex = 0; vertex < 3000; ++vertex) add_edge(edges, vertex, vertex / 5 * 5);
  const Partition result = partition(make_digraph(edges), {.parts = 8});
  CHECK(result.volume == 0);
  CHECK(result.imbalance == 0);
}

TEST_CASE("a vertex too heavy for the balance is named, and a given bound is never weakened") {
  Edges edges;
  for (VertexId vertex = 0; vertex < 100; ++vertex)
    add_edge(edges, vertex, vertex < 70 ? 77 : vertex);
  const Digraph graph = make_digraph(edges);
  const Partition result = partition(graph, {.parts = 2});
  CHECK(!result.is_balanced);
  CHECK_THAT(result.warnings.at(0),
             mentions("at most 51 in-edges each, but vertex 77 alone has 71"));
  CHECK_THROWS_AS(partition(graph, {.parts = 2, .imbalance = 0.41}), NoSolution);
  CHECK(partition(graph, {.parts = 2, .imbalance = 0.42}).is_balanced);
}

TEST_CASE("parts that talk most share a node, and the busiest link sets the time") {
  std::vector<Part> parts(4);
  parts[0].sends = {{1, std::vector<int>(10)}, {2, std::vector<int>(900)}};
  parts[3].sends = {{1, std::vector<int>(800)}};
  const std::vector<int> ranks = ranks_for(parts, 2);
  CHECK(ranks[0] / 2 == ranks[2] / 2);
  CHECK(ranks[1] / 2 == ranks[3] / 2);

  const Cluster cluster = parse_cluster_preset("h100:2x2");
  const Link& link = cluster.between_nodes;
  const ExchangeCost cost = exchange_cost(parts, cluster, 1000);
  CHECK(to_text(cost.matrix) == "node=2,device=2");
  CHECK(cost.volume_between_nodes == 1700);
  CHECK(cost.seconds == Approx(cluster.device.launch_seconds + link.latency +
                               (900e3 / (link.bandwidth * link.efficiency))));
}

TEST_CASE("the check of a partition finds each kind of fault") {
  const Digraph graph = make_digraph(grid_edges(6), Direction::kUndirected);
  Partition result = partition(graph, {.parts = 2});
  std::vector<int>& sent = result.parts[0].sends.at(0).vertices;
  SECTION("a lost vertex") { result.parts[0].vertices.pop_back(); }
  SECTION("a lost value") { sent.pop_back(); }
  SECTION("a value sent twice") { sent.push_back(sent.front()); }
  SECTION("values that nobody reads") { sent = result.parts[0].vertices; }
  SECTION("a wrong volume") { ++result.volume; }
  SECTION("an overloaded part") { result.capacity = 1; }
  CHECK_THROWS_AS(check_partition(graph, result), std::logic_error);
}

TEST_CASE("partitioning stops when the caller leaves") {
  const std::stop_source caller;
  caller.request_stop();
  const PartitionOptions options{
      .parts = 2, .is_contiguous = GENERATE(false, true), .search = {.stop = caller.get_token()}};
  CHECK_THROWS_AS(partition(make_digraph(grid_edges(10)), options), Cancelled);
}

}  // namespace
}  // namespace shardplan::graphs
