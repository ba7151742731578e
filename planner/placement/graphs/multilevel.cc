#include "planner/placement/graphs/multilevel.h"

#include <algorithm>

#include "planner/placement/graphs/coarsening.h"
#include "planner/placement/graphs/metis_start.h"

namespace shardplan::graphs {
namespace {

// Above this, a level may shrink by more, which saves levels and the memory that they take.
constexpr int64_t kManyPins = 500'000;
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
    MergeRules here = rules;
    here.fewest = std::max(rules.fewest, count / (graph.pin_count() > kManyPins ? 8 : 3));
    const Clustering clustering = cluster_nodes(graph, labels, here, effort);
    if (clustering.count > count - (count / 8) - 1) return coarsest(graph, labels);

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
