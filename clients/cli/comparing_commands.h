// shardplan diff and shardplan reprice.
#pragma once

#include <optional>
#include <string>

#include "clients/cli/commands.h"

namespace shardplan::cli {

struct DiffOptions {
  std::string first;
  std::string second;
  bool all = false;
};

struct RepriceOptions {
  std::string plan;
  std::optional<std::string> cluster;
  std::optional<double> inter_node_gbps;
  std::optional<std::string> memory_limit;
  std::optional<std::string> output;
};

void run_diff(const CommonOptions& common, const DiffOptions& options);
void run_reprice(const CommonOptions& common, const RepriceOptions& options);

}  // namespace shardplan::cli
