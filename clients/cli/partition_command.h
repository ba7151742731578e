// shardplan partition.
#pragma once

#include "clients/cli/commands.h"

namespace shardplan::cli {

struct PartitionOptions {
  std::string file;
  std::optional<int32_t> parts;
  std::optional<std::string> output;
  std::optional<std::string> format;
  bool undirected = false;
  bool reversed = false;
  std::optional<double> imbalance;
  bool contiguous = false;
  std::optional<double> effort;
  std::optional<uint64_t> seed;
  std::optional<int32_t> threads;
  std::optional<std::string> cluster;
  std::optional<double> inter_node_gbps;
  std::optional<int64_t> value_bytes;
};

void run_partition(const CommonOptions& common, const PartitionOptions& options);

}  // namespace shardplan::cli
