// shardplan place.
#pragma once

#include "clients/cli/commands.h"

namespace shardplan::cli {

struct PlaceOptions {
  std::string file;
  std::string cluster;
  std::optional<int64_t> global_batch;
  std::optional<double> inter_node_gbps;
  std::optional<std::string> memory_limit;
  std::optional<double> headroom;
  std::optional<std::string> optimizer;
  std::optional<std::string> precision;
  std::optional<int32_t> threads;
  std::optional<std::string> output;
};

void run_place(const CommonOptions& common, const PlaceOptions& options);

}  // namespace shardplan::cli
