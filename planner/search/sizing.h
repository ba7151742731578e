// How many nodes a job needs, and what more of them would give.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/search/search.h"

namespace shardplan {

constexpr int64_t kDefaultMaxNodes = 2048;
constexpr int kMaxSizesAsked = 32;

struct SizesToTry {
  // By default the powers of two above the fewest, until one has under half the best throughput
  // per device.
  std::vector<int64_t> nodes;
  std::optional<int64_t> max_nodes;
};

// The fastest plan found on so many nodes.
struct ClusterSize {
  int64_t nodes = 0;
  std::optional<std::string> refusal;  // why there is none; the rest is then unset
  Degrees degrees;
  bool classic = false;
  Estimate estimate;
  double samples_per_second = 0;
  double scaling = 0;  // throughput per device, over that of the size where it is highest
};

struct Sizing {
  int64_t fewest_nodes = 0;
  std::string shortfall;           // of the next smaller size that the pins allow, if there is one
  std::vector<ClusterSize> sizes;  // rising; the fewest is among them
  int64_t global_batch = 0;
  std::vector<std::string> warnings;
};

// The job's own number of nodes is not read. Each size gets a whole search, as by find_plan().
// Throws NoSolution, with what the largest lacks, if no size has a plan that fits.
Sizing size_cluster(const Graph& graph, const Job& job, const Pins& pins, const SizesToTry& asked,
                    const SearchOptions& options = {});

}  // namespace shardplan
