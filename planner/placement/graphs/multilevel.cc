#include "planner/placement/graphs/multilevel.h"

#include <algorithm>

#include "planner/placement/graphs/communities.h"
#include "planner/placement/graphs/metis_start.h"

namespace shardplan::graphs {
namespace {

// Above this, a level is coarsened into communities, which saves levels and their memory.
constexpr int64_t kManyPins = 200'000;
constexpr int kMostLevels = 32;

struct Descent {
  Balance balance;
  MergeRules rules;  // `fewest` is for the coarsest level
  bool is_from_scratch;
  Effort& effort;

  // A label is a part of the base, plus `parts` times one of the other partition.
  Candidate run(const Hypergraph& graph, const std::vector<int>& labels, int level = 0) const {
    const int count = graph.node_count();
    if (count <= rules.fewest || level == kMostLevels) return coarsest(graph, labels);
    const Clustering clustering = clusters(graph, labels);
    if (!shrinks(clustering)) return coarsest(graph, labels);

    std::vector<int> coarse_labels(clustering.count);
    for (int node = 0; node < count; ++node) {
      coarse_labels[clustering.cluster_of[node]] = labels[node];
    }
    effort.spend(6 * graph.pin_count());
    const Candidate coarse = run(contracted(graph, clustering), coarse_labels, level + 1);
    Owners owners = clustering.cluster_of;
    for (int& owner : owners) owner = coarse.owners[owner];
    return refined(graph, balance, std::move(owners), effort);
  }

  static bool shrinks(const Clustering& clustering) {
    return int64_t{8} * clustering.count < 7 * std::ssize(clustering.cluster_of);
  }

  Clustering clusters(const Hypergraph& graph, const std::vector<int>& labels) const {
    if (graph.pin_count() > kManyPins) {
      Clustering communities = communities_of(graph, labels, rules.heaviest, effort);
      if (shrinks(communities)) return communities;
    }
    MergeRules here = rules;
    here.fewest = std::max(rules.fewest, graph.node_count() / 3);
    return cluster_nodes(graph, labels, here, effort);
  }

  Candidate coarsest(const Hypergraph& graph, Owners labels) const {
    if (is_from_scratch) {
      return refined(graph, balance, metis_start(graph, balance, effort), effort);
    }
    for (int& label : labels) label %= balance.parts;
    return refined(graph, balance, std::move(labels), effort);
  }
};

// They vary, so that repeated descents see different hierarchies.
MergeRules rules_for(Balance balance, int nodes_per_part, Effort& effort) {
  return {.heaviest = std::max(1, 2 * (balance.capacity / nodes_per_part)),
          .fewest = balance.parts * nodes_per_part,
          .favours_light = effort.below(4) != 3};
}

}  // namespace

Candidate from_scratch(const Hypergraph& graph, Balance balance, Effort& effort) {
  const Descent descent{balance, rules_for(balance, 40 << effort.below(3), effort), true, effort};
  return descent.run(graph, std::vector<int>(graph.node_count()));
}

Candidate recombined(const Hypergraph& graph, Balance balance, const Owners& base,
                     const Owners& other, Effort& effort) {
  std::vector<int> labels = base;
  for (size_t node = 0; node < labels.size(); ++node) labels[node] += balance.parts * other[node];
  const Descent descent{balance, rules_for(balance, 8 << effort.below(4), effort), false, effort};
  return descent.run(graph, labels);
}

}  // namespace shardplan::graphs
