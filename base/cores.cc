#include "base/cores.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>

#include <sched.h>

#include "base/text.h"

namespace shardplan {
namespace {

namespace fs = std::filesystem;

// Version 2 has "QUOTA PERIOD" in one file and version 1 a file for each. Without a limit the quota
// is "max" or -1.
std::optional<int> cpu_limit_in(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(((quota - 1) / period) + 1, CPU_SETSIZE));
}

}  // namespace

// A line is "NUMBER:CONTROLLERS:PATH", with no controllers in version 2. A container may see its
// own group at the top and no such path, so every parent is read.
std::optional<int> cpu_limit(const fs::path& root) {
  std::optional<int> lowest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string_view> fields = split_text(line, ':');
    if (fields.size() < 3) continue;
    const fs::path top = root / "sys/fs/cgroup" / fields[1];
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      if (const std::optional<int> limit = cpu_limit_in(top / group)) {
        lowest = std::min(*limit, lowest.value_or(*limit));
      }
      if (group.empty()) break;
    }
  }
  return lowest;
}

int available_cores() {
  static const int available = [] {
    cpu_set_t allowed;
    const int cores =
        sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
    return std::min(cores, cpu_limit().value_or(cores));
  }();
  return available;
}

}  // namespace shardplan
