// shardplan size.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "clients/cli/commands.h"

namespace shardplan::cli {

struct SizeOptions {
  PlanOptions planning;  // its cluster is not read
  std::optional<std::string> device;
  std::optional<int64_t> devices_per_node;
  std::optional<std::string> cluster;
  std::optional<std::vector<int64_t>> nodes;
  std::optional<int64_t> max_nodes;
};

void run_size(const CommonOptions& common, const SizeOptions& options);

}  // namespace shardplan::cli
