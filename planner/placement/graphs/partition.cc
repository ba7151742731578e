#include "planner/placement/graphs/partition.h"

#include <algorithm>
#include <cmath>

#include "planner/placement/graphs/packing.h"
#include "planner/placement/graphs/ranges.h"
#include "planner/placement/graphs/ranks.h"
#include "planner/placement/graphs/refining.h"

namespace shardplan::graphs {
namespace {

int heaviest_part(const Hypergraph& graph, const Owners& owners, int parts) {
  return std::ranges::max(loads_of(graph.node_weights, owners, parts));
}

double imbalance_of(int64_t load, int64_t edges, int parts) {
  return edges == 0 ? 0 : static_cast<double>((load * parts) - edges) / static_cast<double>(edges);
}

// Settles the capacity, which is the one asked for unless that cannot be kept.
struct Splitter {
  const Digraph& graph;
  const PartitionOptions& options;
  Partition& result;
  Hypergraph nets = hypergraph_of(graph);

  Balance balance() const { return {options.parts, static_cast<int>(result.capacity)}; }

  void give_way(int capacity, const std::string& reason) const {
    const double needed = imbalance_of(capacity, graph.edge_count(), options.parts);
    const std::string shortfall = fmt::format(
        "{} parts within {:g}% of the mean hold at most {} in-edges each, but {}", options.parts,
        100 * options.imbalance.value_or(kUsualImbalance), result.capacity, reason);
    if (options.imbalance) {
      throw NoSolution(fmt::format("{}; --imbalance {:g} would do, or fewer parts", shortfall,
                                   std::ceil(needed * 100) / 100));
    }
    result.warnings.push_back(fmt::format("{}; so a part may have {}", shortfall, capacity));
    result.capacity = capacity;
    result.is_balanced = false;
  }

  // Why no partition at all can keep the capacity, where that is plain.
  std::optional<std::string> obstacle() const {
    const auto heaviest = std::ranges::max_element(nets.node_weights);
    if (*heaviest > result.capacity) {
      return fmt::format("vertex {} alone has {}", graph.ids[heaviest - nets.node_weights.begin()],
                         *heaviest);
    }
    if (result.capacity * options.parts >= graph.edge_count()) return std::nullopt;
    return fmt::format("there are {} in all", graph.edge_count());
  }

  Owners ranges() const {
    const int least = least_range_capacity(nets.node_weights, options.parts);
    if (least > result.capacity) {
      give_way(least, obstacle().value_or(fmt::format("ranges of ids need {}", least)));
    }
    return best_ranges(nets, balance(), options.search.stop);
  }

  std::optional<Owners> search() const {
    Owners owners = search_partition(nets, balance(), options.search);
    if (heaviest_part(nets, owners, options.parts) > result.capacity) return std::nullopt;
    return owners;
  }

  Owners any_sets() const {
    const std::optional<std::string> reason = obstacle();
    std::optional<Owners> found = reason ? std::nullopt : search();
    if (found) return std::move(*found);
    Owners even = packed(nets.node_weights, std::vector<int>(options.parts));
    const int needed = heaviest_part(nets, even, options.parts);
    if (needed > result.capacity) {
      give_way(needed, reason.value_or(fmt::format("the best packing found needs {}", needed)));
      found = search();
    }
    if (found) return std::move(*found);
    Effort effort(options.search.seed, options.search.stop);
    return refined(nets, balance(), std::move(even), effort).owners;
  }
};

std::vector<Part> parts_of(const Digraph& graph, const Owners& owners, int count,
                           const std::stop_token& stop) {
  std::vector<Part> parts(count);
  for (int vertex = 0; vertex < graph.vertex_count(); ++vertex) {
    parts[owners[vertex]].vertices.push_back(vertex);
    parts[owners[vertex]].in_edges += graph.sources.length(vertex);
  }
  std::vector<int> last_reader = owners;
  for (int reader = 0; reader < count; ++reader) {
    std::vector<int> needed;
    for (const int vertex : parts[reader].vertices) {
      throw_if_stopped(stop);
      for (const int source : graph.sources[vertex]) {
        if (owners[source] == reader || last_reader[source] == reader) continue;
        last_reader[source] = reader;
        needed.push_back(source);
      }
    }
    std::ranges::sort(needed);
    for (const int source : needed) {
      std::vector<Send>& sends = parts[owners[source]].sends;
      if (sends.empty() || sends.back().to != reader) sends.push_back({.to = reader});
      sends.back().vertices.push_back(source);
    }
  }
  return parts;
}

}  // namespace

void check_options(const PartitionOptions& options) {
  constexpr int64_t kMostValueBytes = int64_t{1} << 30;
  if (options.parts < 1 || options.parts > kMostParts) {
    refuse("parts (--parts) must be from 1 to {}, not {}", kMostParts, options.parts);
  }
  if (const double imbalance = options.imbalance.value_or(0);
      std::isnan(imbalance) || imbalance < 0 || imbalance > kMostParts) {
    refuse("imbalance (--imbalance) must be a fraction from 0 to {}, such as 0.03, not {}",
           kMostParts, imbalance);
  }
  if (const double effort = options.search.effort;
      std::isnan(effort) || effort < 0 || effort > kMostEffort) {
    refuse("effort (--effort) must be from 0 to {}, not {}", kMostEffort, effort);
  }
  if (options.search.threads < 0) {
    refuse("threads (--threads) must be 0 or more, not {}", options.search.threads);
  }
  if (options.value_bytes < 1 || options.value_bytes > kMostValueBytes) {
    refuse("value_bytes (--value-bytes) must be from 1 to {}, not {}", kMostValueBytes,
           options.value_bytes);
  }
  if (options.cluster && device_count(*options.cluster) < options.parts) {
    refuse("the cluster (--cluster) has {} devices, too few for {} parts",
           device_count(*options.cluster), options.parts);
  }
}

Partition partition(const Digraph& graph, const PartitionOptions& options) {
  constexpr double kRounding = 1e-6;  // 1.03 is not a double
  check_options(options);
  const std::stop_token& stop = options.search.stop;
  const auto edges = static_cast<double>(graph.edge_count());
  const double allowed = (1 + options.imbalance.value_or(kUsualImbalance)) * edges / options.parts;
  Partition result{.capacity = static_cast<int64_t>(std::min(allowed + kRounding, edges))};
  Owners owners(graph.vertex_count());
  if (options.parts > 1) {
    const Splitter splitter{graph, options, result};
    owners = options.is_contiguous ? splitter.ranges() : splitter.any_sets();
  }
  result.parts = parts_of(graph, owners, options.parts, stop);
  if (options.cluster) {
    const std::vector<int> ranks = ranks_for(result.parts, options.cluster->devices_per_node, stop);
    for (int& owner : owners) owner = ranks[owner];
    result.parts = parts_of(graph, owners, options.parts, stop);
    result.exchange = exchange_cost(result.parts, *options.cluster, options.value_bytes);
  }
  int empty = 0;
  for (const Part& part : result.parts) {
    for (const Send& send : part.sends) result.volume += std::ssize(send.vertices);
    result.imbalance =
        std::max(result.imbalance, imbalance_of(part.in_edges, graph.edge_count(), options.parts));
    if (part.vertices.empty()) ++empty;
  }
  if (empty > 0) {
    result.warnings.push_back(
        fmt::format("{} of the {} parts would have no vertex", empty, options.parts));
  }
  check_partition(graph, result);
  return result;
}

}  // namespace shardplan::graphs
