#include "planner/placement/graphs/search.h"

#include <algorithm>

#include "base/parallel.h"
#include "planner/placement/graphs/metis_start.h"
#include "planner/placement/graphs/multilevel.h"
#include "planner/placement/graphs/packing.h"

namespace shardplan::graphs {
namespace {

// At an effort of 1. The larger the graph, the fewer descents the work pays for.
constexpr double kWork = 1.5e9;
constexpr double kMostDescents = 400;
constexpr double kLeastDescents = 2;
constexpr size_t kPopulation = 12;
constexpr int kSideBySide = 4;
// METIS sees a larger graph only once it is coarse: on the whole it is slow, and cannot be stopped.
constexpr int64_t kMostPinsForMetis = 1'000'000;

// Evolves a population of partitions. Threads share results only between batches.
class Evolution {
 public:
  Evolution(const Hypergraph& graph, Balance balance, const SearchOptions& options)
      : graph_(graph), balance_(balance), options_(options) {}

  Candidate run() {
    while (next_batch(0.4) > 0) {
      add_batch(next_batch(0.4), [&](int index, Effort& effort) { return start(index, effort); });
    }
    while (next_batch(1) > 0) {
      add_batch(next_batch(1), [&](int /*index*/, Effort& effort) { return child(effort); });
    }
    return std::move(population_.front());
  }

 private:
  // How many more descents to make side by side, within this share of the budget.
  int next_batch(double share) const {
    if (descents_ == 0) return 1;
    if (population_.front().score == Score()) return 0;
    const auto size = static_cast<double>(graph_.node_count());
    const double paid = kWork * descents_ / static_cast<double>(work_ + 1);
    const double allowed = std::clamp(paid, kLeastDescents, std::clamp(size, 16.0, kMostDescents));
    const double left = (share * options_.effort * allowed) - descents_;
    return static_cast<int>(std::clamp<double>(left, 0, kSideBySide));
  }

  template <typename Make>
  void add_batch(int count, const Make& make) {
    std::vector<Candidate> batch(count);
    std::vector<int64_t> works(count);
    parallel_for(count, options_.threads, [&](int index) {
      Effort effort(mix(options_.seed, descents_ + index), options_.stop);
      batch[index] = make(descents_ + index, effort);
      works[index] = effort.work();
    });
    descents_ += count;
    work_ += std::reduce(works.begin(), works.end());
    for (Candidate& candidate : batch) admit(std::move(candidate));
  }

  // Of two with one score only the newer stays, which keeps the population varied.
  void admit(Candidate candidate) {
    const auto place =
        std::ranges::lower_bound(population_, candidate.score, {}, &Candidate::score);
    if (place != population_.end() && place->score == candidate.score) {
      *place = std::move(candidate);
    } else {
      population_.insert(place, std::move(candidate));
    }
    if (population_.size() > kPopulation) population_.pop_back();
  }

  Candidate start(int index, Effort& effort) const {
    if (index % 2 == 0 || graph_.pin_count() > kMostPinsForMetis) {
      return within_capacity(from_scratch(graph_, balance_, effort), effort);
    }
    const Owners owners = metis_start(graph_, balance_, effort);
    return within_capacity(recombined(graph_, balance_, owners, owners, effort), effort);
  }

  Candidate child(Effort& effort) const {
    const auto count = static_cast<int>(population_.size());
    const int one = effort.below(count);
    const int two = effort.below(count);
    return recombined(graph_, balance_, population_[std::min(one, two)].owners,
                      population_[std::max(one, two)].owners, effort);
  }

  // Single moves cannot relieve a part whose nodes are all too heavy for the room elsewhere.
  Candidate within_capacity(Candidate candidate, Effort& effort) const {
    for (const bool keeps_parts : {true, false}) {
      if (candidate.score.overload == 0) break;
      const Owners owners = packed(graph_.node_weights, std::vector<int>(balance_.parts),
                                   keeps_parts ? candidate.owners : Owners(), balance_.capacity);
      candidate = refined(graph_, balance_, owners, effort);
    }
    return candidate;
  }

  const Hypergraph& graph_;
  Balance balance_;
  const SearchOptions& options_;
  std::vector<Candidate> population_;  // the best first
  int descents_ = 0;
  int64_t work_ = 0;
};

}  // namespace

// A component that is sure to fit in the lightest part is placed last, and whole. Until then, the
// room that it will take is the search's to use.
Owners search_partition(const Hypergraph& graph, Balance balance, const SearchOptions& options) {
  const Clustering components = components_of(graph);
  std::vector<int> weights = loads_of(graph.node_weights, components.cluster_of, components.count);
  const int spare =
      balance.capacity - (std::reduce(weights.begin(), weights.end()) / balance.parts);
  Clustering kept{.cluster_of = std::vector<int>(graph.node_count(), -1)};
  for (int node = 0; node < graph.node_count(); ++node) {
    if (weights[components.cluster_of[node]] > spare) kept.cluster_of[node] = kept.count++;
  }
  std::ranges::replace_if(weights, [&](int weight) { return weight > spare; }, 0);

  Owners core_owners;
  std::vector<int> loads(balance.parts);
  if (kept.count > 0) {
    const bool is_whole = kept.count == graph.node_count();
    const Hypergraph smaller = is_whole ? Hypergraph() : contracted(graph, kept);
    const Hypergraph& core = is_whole ? graph : smaller;
    core_owners = Evolution(core, balance, options).run().owners;
    loads = loads_of(core.node_weights, core_owners, balance.parts);
  }
  const Owners of_components = packed(weights, loads);
  Owners owners(graph.node_count());
  for (int node = 0; node < graph.node_count(); ++node) {
    const int index = kept.cluster_of[node];
    owners[node] = index >= 0 ? core_owners[index] : of_components[components.cluster_of[node]];
  }
  return owners;
}

}  // namespace shardplan::graphs
