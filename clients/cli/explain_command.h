// shardplan explain.
#pragma once

#include <optional>
#include <string>

#include "clients/cli/commands.h"

namespace shardplan::cli {

struct ExplainOptions {
  std::string plan;
  bool all = false;
  std::optional<std::string> html;
  std::optional<std::string> trace;
  std::optional<std::string> detail;
  std::optional<PinOptions> why_not;
  bool runners_up = false;
  std::optional<int32_t> threads;
  std::optional<std::string> cluster;
  std::optional<double> inter_node_gbps;
  std::optional<std::string> memory_limit;
};

void run_explain(const CommonOptions& common, const ExplainOptions& options);

}  // namespace shardplan::cli
