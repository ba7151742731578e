// Splitting a graph's vertices over devices, with the lists that they exchange.
#pragma once

#include <optional>
#include <string>

#include "device_matrix/device_matrix.h"
#include "planner/cost/cluster.h"
#include "planner/placement/graphs/digraph.h"
#include "planner/placement/graphs/search.h"

namespace shardplan::graphs {

constexpr int kMostParts = 4096;
constexpr double kMostEffort = 1000;
constexpr double kUsualImbalance = 0.03;

struct PartitionOptions {
  int parts = 1;
  // Without one, kUsualImbalance is aimed at, and a warning tells if it cannot be kept.
  std::optional<double> imbalance;
  bool is_contiguous = false;
  SearchOptions search;
  std::optional<Cluster> cluster;
  int64_t value_bytes = 4;
};

struct Send {
  int to = 0;
  std::vector<int> vertices;
  bool operator==(const Send&) const = default;
};

// Vertices are the graph's indexes. They rise in every list, as do the peers.
struct Part {
  std::vector<int> vertices;
  std::vector<Send> sends;
  int64_t in_edges = 0;
  bool operator==(const Part&) const = default;
};

struct ExchangeCost {
  DeviceMatrix matrix;
  int64_t volume_between_nodes = 0;
  double seconds = 0;
};

struct Partition {
  std::vector<Part> parts;
  int64_t volume = 0;
  int64_t capacity = 0;  // no part has more in-edges
  double imbalance = 0;
  bool is_balanced = true;
  std::optional<ExchangeCost> exchange;  // with a cluster, where part i is on rank i
  std::vector<std::string> warnings;
};

// Throws BadInput, naming the flag.
void check_options(const PartitionOptions& options);

// Throws NoSolution if an imbalance is given and cannot be kept. The result has been checked.
Partition partition(const Digraph& graph, const PartitionOptions& options);

// Derives all from the parts' vertices again, by another way. Throws std::logic_error on a fault.
void check_partition(const Digraph& graph, const Partition& partition);

}  // namespace shardplan::graphs
