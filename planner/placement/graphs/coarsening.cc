#include "planner/placement/graphs/coarsening.h"

#include <algorithm>
#include <map>

namespace shardplan::graphs {
namespace {

// Only a sample of a node's nets and of their pins is rated, so that hubs cost no more than others.
constexpr int kMostNetsRated = 32;
constexpr int kMostPinsRated = 12;

class Merger {
 public:
  Merger(const Hypergraph& graph, const std::vector<int>& labels, const MergeRules& rules,
         Effort& effort)
      : graph_(graph), rules_(rules), effort_(effort), nodes_(graph.node_count()) {
    for (int node = 0; node < graph.node_count(); ++node) {
      nodes_[node] = {.leader = node, .label = labels[node], .weight = graph.node_weights[node]};
    }
  }

  Clustering run() {
    int left = graph_.node_count();
    effort_.in_rough_order(left, [&](int node) {
      if (left > rules_.fewest && merge(node)) --left;
    });
    Clustering clustering{.cluster_of = std::vector<int>(nodes_.size())};
    std::vector<int>& cluster_of = clustering.cluster_of;
    for (int node = 0; node < graph_.node_count(); ++node) {
      if (nodes_[node].leader == node) cluster_of[node] = clustering.count++;
    }
    for (size_t node = 0; node < nodes_.size(); ++node) {
      cluster_of[node] = cluster_of[nodes_[node].leader];
    }
    return clustering;
  }

 private:
  struct Node {
    int leader = 0;
    int label = 0;
    int weight = 0;  // of a leader's cluster
    float rating = 0;
    bool has_followers = false;
  };

  bool merge(int node) {
    if (nodes_[node].has_followers) return false;
    const int leader = graph_.nets.length(node) == 0 ? fellow_loner(node) : best_neighbour(node);
    if (leader < 0) return false;
    nodes_[node].leader = leader;
    nodes_[leader].weight += nodes_[node].weight;
    nodes_[leader].has_followers = true;
    return true;
  }

  bool fits(int node, int leader) const {
    return nodes_[node].weight + nodes_[leader].weight <= rules_.heaviest;
  }

  // Nodes without nets merge with each other.
  int fellow_loner(int node) {
    int& last = last_loner_.try_emplace(nodes_[node].label, node).first->second;
    if (last != node && fits(node, last)) return last;
    last = node;
    return -1;
  }

  template <typename Visit>
  void sample(std::span<const int> items, int most, const Visit& visit) {
    const auto length = static_cast<int>(items.size());
    const int step = length <= most ? 1 : (length + most - 1) / most;
    for (int index = step == 1 ? 0 : effort_.below(step); index < length; index += step) {
      visit(items[index]);
    }
    effort_.spend(int64_t{2} * std::min(length, most));
  }

  int best_neighbour(int node) {
    rated_.clear();
    const int label = nodes_[node].label;
    sample(graph_.nets[node], kMostNetsRated, [&](int net) {
      const float share = static_cast<float>(graph_.net_weights[net]) /
                          static_cast<float>(graph_.pins.length(net) - 1);
      sample(graph_.pins[net], kMostPinsRated, [&](int pin) {
        if (pin == node || nodes_[pin].label != label) return;
        const int leader = nodes_[pin].leader;
        if (nodes_[leader].rating == 0) rated_.push_back(leader);
        nodes_[leader].rating += share;
      });
    });
    int best = -1;
    float best_rating = 0;
    for (const int leader : rated_) {
      float rating = std::exchange(nodes_[leader].rating, 0);
      if (rules_.favours_light) rating /= static_cast<float>(nodes_[leader].weight + 1);
      if (rating > best_rating && fits(node, leader)) {
        best = leader;
        best_rating = rating;
      }
    }
    return best;
  }

  const Hypergraph& graph_;
  MergeRules rules_;
  Effort& effort_;
  std::vector<Node> nodes_;
  std::vector<int> rated_;
  std::map<int, int> last_loner_;  // by label
};

}  // namespace

Clustering cluster_nodes(const Hypergraph& graph, const std::vector<int>& labels,
                         const MergeRules& rules, Effort& effort) {
  return Merger(graph, labels, rules, effort).run();
}

}  // namespace shardplan::graphs
