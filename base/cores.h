// How many threads are worth running.
#pragma once

#include <filesystem>
#include <optional>

namespace shardplan {

// The cores that this process may run on, or fewer under a container's CPU limit. At least one.
int available_cores();

// The lowest CPU limit of this process's control group and its parents, in cores, rounded up.
// Reads /proc and /sys below `root`, and knows both versions of control groups.
std::optional<int> cpu_limit(const std::filesystem::path& root = "/");

}  // namespace shardplan
