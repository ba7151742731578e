// What one run of the command line costs.
#pragma once

#include <string>
#include <vector>

namespace shardplan::bench {

struct CommandCost {
  double cpu_seconds = 0;
  double wall_seconds = 0;
  double megabytes = 0;  // at least this process's own peak, which a child inherits
};

// Each figure is the median of so many runs. Throws if one fails.
CommandCost command_cost(const std::vector<std::string>& words, int runs);

}  // namespace shardplan::bench
