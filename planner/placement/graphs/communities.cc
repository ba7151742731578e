#include "planner/placement/graphs/communities.h"

namespace shardplan::graphs {
namespace {

constexpr int kPropagationRounds = 4;

class Propagation {
 public:
  Propagation(const Hypergraph& graph, const std::vector<int>& labels, int heaviest, Effort& effort)
      : graph_(graph), heaviest_(heaviest), effort_(effort), cluster_of_(graph.node_count()) {
    std::iota(cluster_of_.begin(), cluster_of_.end(), 0);
    clusters_.reserve(graph.node_count());
    for (int node = 0; node < graph.node_count(); ++node) {
      clusters_.push_back({.label = labels[node], .weight = graph.node_weights[node]});
    }
    senders_.reserve(graph.net_count());
    for (int net = 0; net < graph.net_count(); ++net) {
      senders_.push_back({graph.pins[net].front(), graph.net_weights[net]});
    }
  }

  Clustering run() {
    for (int round = 0; round < kPropagationRounds; ++round) {
      effort_.in_rough_order(graph_.node_count(), [&](int node) { settle(node); });
      effort_.spend(8 * graph_.pin_count());
    }
    Clustering clustering{.cluster_of = std::move(cluster_of_)};
    std::vector<int> index_of(clusters_.size(), -1);
    for (int& cluster : clustering.cluster_of) {
      if (index_of[cluster] < 0) index_of[cluster] = clustering.count++;
      cluster = index_of[cluster];
    }
    return clustering;
  }

 private:
  struct Cluster {
    int label = 0;
    int weight = 0;
    int pull = 0;
  };
  struct Sender {
    int node = 0;
    int weight = 0;  // of the net
  };

  void add_pull(int neighbour, int weight) {
    const int cluster = cluster_of_[neighbour];
    if (clusters_[cluster].pull == 0) pulling_.push_back(cluster);
    clusters_[cluster].pull += weight;
  }

  void settle(int node) {
    pulling_.clear();
    for (const int net : graph_.nets[node]) {
      const Sender sender = senders_[net];
      if (sender.node != node) {
        add_pull(sender.node, sender.weight);
      } else {
        for (const int pin : graph_.pins[net].subspan(1)) add_pull(pin, sender.weight);
      }
    }
    const int weight = graph_.node_weights[node];
    int& home = cluster_of_[node];
    const int label = clusters_[home].label;
    clusters_[home].weight -= weight;
    int best_pull = clusters_[home].pull;
    for (const int index : pulling_) {
      Cluster& cluster = clusters_[index];
      const int pull = std::exchange(cluster.pull, 0);
      if (pull < best_pull || cluster.label != label || cluster.weight + weight > heaviest_)
        continue;
      // A tie goes to the lighter, or hubs would gather strangers.
      if (pull == best_pull && cluster.weight >= clusters_[home].weight) continue;
      home = index;
      best_pull = pull;
    }
    clusters_[home].weight += weight;
  }

  const Hypergraph& graph_;
  int heaviest_;
  Effort& effort_;
  std::vector<int> cluster_of_;
  std::vector<Cluster> clusters_;
  std::vector<Sender> senders_;
  std::vector<int> pulling_;
};

}  // namespace

Clustering communities_of(const Hypergraph& graph, const std::vector<int>& labels, int heaviest,
                          Effort& effort) {
  return Propagation(graph, labels, heaviest, effort).run();
}

}  // namespace shardplan::graphs
