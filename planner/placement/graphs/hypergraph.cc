#include "planner/placement/graphs/hypergraph.h"

#include <algorithm>
#include <bit>

#include "base/hash.h"

namespace shardplan::graphs {

Hypergraph hypergraph_of(const Digraph& graph) {
  const int count = graph.vertex_count();
  const Lists targets = transposed(graph.sources, count);
  Hypergraph result{.node_weights = std::vector<int>(count)};
  std::vector<int>& pins = result.pins.items;
  pins.reserve(targets.items.size() + count);
  for (int vertex = 0; vertex < count; ++vertex) {
    result.node_weights[vertex] = graph.sources.length(vertex);
    pins.push_back(vertex);
    for (const int target : targets[vertex]) {
      if (target != vertex && target != pins.back()) pins.push_back(target);
    }
    if (pins.back() == vertex) {
      pins.pop_back();
    } else {
      result.pins.close();
    }
  }
  result.net_weights.assign(result.net_count(), 1);
  result.nets = transposed(result.pins, count);
  return result;
}

Hypergraph contracted(const Hypergraph& graph, const Clustering& clustering) {
  Hypergraph coarse{.node_weights = std::vector<int>(clustering.count)};
  for (int node = 0; node < graph.node_count(); ++node) {
    const int cluster = clustering.cluster_of[node];
    if (cluster >= 0) coarse.node_weights[cluster] += graph.node_weights[node];
  }
  // Equal nets become one. A collision in this table only leaves two of them apart.
  std::vector<int> net_by_hash(std::bit_ceil((2 * graph.net_weights.size()) + 1), -1);
  std::vector<int> last_net(clustering.count, -1);
  std::vector<int>& pins = coarse.pins.items;
  pins.reserve(graph.pins.items.size());
  for (int net = 0; net < graph.net_count(); ++net) {
    uint64_t hash = 0;
    for (const int pin : graph.pins[net]) {
      const int cluster = clustering.cluster_of[pin];
      if (cluster < 0 || last_net[cluster] == net) continue;
      last_net[cluster] = net;
      pins.push_back(cluster);
      hash += mix(mix(0, cluster), 0);
    }
    const int length = static_cast<int>(pins.size()) - coarse.pins.starts.back();
    if (length >= 2) {
      int& twin = net_by_hash[hash & (net_by_hash.size() - 1)];
      if (twin < 0 || coarse.pins.length(twin) != length ||
          !std::ranges::all_of(coarse.pins[twin], [&](int pin) { return last_net[pin] == net; })) {
        twin = coarse.net_count();
        coarse.pins.close();
        coarse.net_weights.push_back(0);
      }
      coarse.net_weights[twin] += graph.net_weights[net];
    }
    pins.resize(coarse.pins.starts.back());
  }
  pins.shrink_to_fit();
  coarse.nets = transposed(coarse.pins, clustering.count);
  return coarse;
}

Clustering components_of(const Hypergraph& graph) {
  Clustering components{.cluster_of = std::vector<int>(graph.node_count(), -1)};
  std::vector<bool> is_crossed(graph.net_count());
  std::vector<int> waiting;
  const auto reach = [&](int node) {
    if (components.cluster_of[node] >= 0) return;
    components.cluster_of[node] = components.count;
    waiting.push_back(node);
  };
  for (int first = 0; first < graph.node_count(); ++first) {
    if (components.cluster_of[first] >= 0) continue;
    for (reach(first); !waiting.empty();) {
      const int node = waiting.back();
      waiting.pop_back();
      for (const int net : graph.nets[node]) {
        if (!is_crossed[net]) std::ranges::for_each(graph.pins[net], reach);
        is_crossed[net] = true;
      }
    }
    ++components.count;
  }
  return components;
}

}  // namespace shardplan::graphs
