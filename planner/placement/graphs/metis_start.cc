#include "planner/placement/graphs/metis_start.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <stdexcept>

#include <metis.h>

namespace {

struct MetisDice {
  random_data generator{};
  std::array<int32_t, 32> state{};  // as large as that of rand(), so the numbers are the same
};

thread_local MetisDice metis_dice;

}  // namespace

// METIS draws through these. Its own use rand(), from which gRPC draws too at any moment, and that
// would change a partition. They are weak so that a static METIS still links.
extern "C" {

[[gnu::weak]] void gk_randinit(uint64_t seed) {
  metis_dice = {};
  initstate_r(static_cast<unsigned>(seed), reinterpret_cast<char*>(metis_dice.state.data()),
              sizeof(metis_dice.state), &metis_dice.generator);
}

[[gnu::weak]] uint32_t gk_randint32() {
  if (metis_dice.generator.state == nullptr) gk_randinit(1);
  int32_t number = 0;
  random_r(&metis_dice.generator, &number);
  return static_cast<uint32_t>(number);
}

}  // extern "C"

namespace shardplan::graphs {
namespace {

struct MetisGraph {
  std::vector<idx_t> starts = {0};
  std::vector<idx_t> neighbours;
  std::vector<idx_t> edge_weights;
  std::vector<idx_t> weights;
  std::vector<int> nodes;  // the hypergraph's

  int count() const { return static_cast<int>(nodes.size()); }
  int64_t weight() const { return std::reduce(weights.begin(), weights.end(), int64_t{0}); }
  void close(int node, idx_t weight) {
    starts.push_back(static_cast<idx_t>(neighbours.size()));
    weights.push_back(weight);
    nodes.push_back(node);
  }
};

// The edges' weights add up to at most twice the directed edges.
MetisGraph star_graph(const Hypergraph& graph) {
  MetisGraph stars;
  std::vector<int> place_of(graph.node_count(), -1);
  for (int node = 0; node < graph.node_count(); ++node) {
    for (const int net : graph.nets[node]) {
      const std::span<const int> pins = graph.pins[net];
      for (const int other : pins.front() == node ? pins.subspan(1) : pins.first(1)) {
        if (place_of[other] < stars.starts.back()) {
          place_of[other] = static_cast<int>(stars.neighbours.size());
          stars.neighbours.push_back(other);
          stars.edge_weights.push_back(0);
        }
        stars.edge_weights[place_of[other]] += graph.net_weights[net];
      }
    }
    stars.close(node, graph.node_weights[node]);
  }
  return stars;
}

MetisGraph side_of(const MetisGraph& graph, const std::vector<idx_t>& sides, idx_t side) {
  std::vector<idx_t> index_of(graph.count());
  idx_t count = 0;
  for (int vertex = 0; vertex < graph.count(); ++vertex) {
    if (sides[vertex] == side) index_of[vertex] = count++;
  }
  MetisGraph half;
  for (int vertex = 0; vertex < graph.count(); ++vertex) {
    if (sides[vertex] != side) continue;
    for (idx_t edge = graph.starts[vertex]; edge < graph.starts[vertex + 1]; ++edge) {
      if (sides[graph.neighbours[edge]] != side) continue;
      half.neighbours.push_back(index_of[graph.neighbours[edge]]);
      half.edge_weights.push_back(graph.edge_weights[edge]);
    }
    half.close(graph.nodes[vertex], graph.weights[vertex]);
  }
  return half;
}

// METIS is asked for two parts only. Asked for more, it prints to standard output when a side runs
// out of vertices, and could not be stopped in between.
std::vector<idx_t> bisection(MetisGraph& graph, real_t share, idx_t spare_thousandths,
                             Effort& effort) {
  std::array<idx_t, METIS_NOPTIONS> options{};
  METIS_SetDefaultOptions(options.data());
  options[METIS_OPTION_SEED] = effort.below(1 << 30);
  options[METIS_OPTION_UFACTOR] = spare_thousandths;
  idx_t count = graph.count();
  idx_t constraints = 1;
  idx_t parts = 2;
  idx_t cut = 0;
  std::array<real_t, 2> shares = {share, 1 - share};
  std::vector<idx_t> sides(count);
  effort.spend(30 * (std::ssize(graph.neighbours) + count));

  // It swaps the process's signal handlers, and some builds have one generator for all threads.
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  effort.check_stop();
  const int status =
      METIS_PartGraphRecursive(&count, &constraints, graph.starts.data(), graph.neighbours.data(),
                               graph.weights.data(), nullptr, graph.edge_weights.data(), &parts,
                               shares.data(), nullptr, options.data(), &cut, sides.data());
  if (status != METIS_OK) throw std::runtime_error(fmt::format("METIS failed ({})", status));
  return sides;
}

struct Divider {
  int capacity;
  Owners& owners;
  Effort& effort;

  void divide(MetisGraph graph, int first, int parts) const {
    const int64_t weight = graph.weight();
    if (parts == 1 || graph.count() == 1 || weight <= capacity) {
      for (const int node : graph.nodes) owners[node] = first;
      return;
    }
    const int left = parts / 2;
    const std::vector<idx_t> sides =
        graph.neighbours.empty()
            ? in_order(graph, weight * left / parts)
            : bisection(graph, static_cast<real_t>(left) / static_cast<real_t>(parts),
                        spare_thousandths(weight, parts), effort);
    MetisGraph right = side_of(graph, sides, 1);
    graph = side_of(graph, sides, 0);
    divide(std::move(graph), first, left);
    divide(std::move(right), first + left, parts - left);
  }

  // This bisection's share of the room that the parts have to spare.
  idx_t spare_thousandths(int64_t weight, int parts) const {
    const int64_t spare = (int64_t{1000} * capacity * parts / weight) - 1000;
    const auto depth = static_cast<int64_t>(std::bit_width(static_cast<unsigned>(parts - 1)));
    return static_cast<idx_t>(std::clamp<int64_t>(spare / depth, 1, 500));
  }

  static std::vector<idx_t> in_order(const MetisGraph& graph, int64_t room) {
    std::vector<idx_t> sides(graph.count(), 1);
    for (int vertex = 0; vertex < graph.count() && room > 0; ++vertex) {
      sides[vertex] = 0;
      room -= graph.weights[vertex];
    }
    return sides;
  }
};

}  // namespace

Owners metis_start(const Hypergraph& graph, Balance balance, Effort& effort) {
  Owners owners(graph.node_count());
  Divider{balance.capacity, owners, effort}.divide(star_graph(graph), 0, balance.parts);
  return owners;
}

}  // namespace shardplan::graphs
