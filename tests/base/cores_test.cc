#include "base/cores.h"

#include <fstream>
#include <map>
#include <string>

#include "tests/support/catch.h"
#include "tests/support/scratch_folder.h"

namespace shardplan {
namespace {

std::optional<int> limit_among(const std::string& groups,
                               const std::map<std::string, std::string>& files) {
  const ScratchFolder root;
  const auto write = [&](const std::filesystem::path& path, const std::string& text) {
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  write(root.path("proc/self/cgroup"), groups);
  for (const auto& [name, text] : files) write(root.path("sys/fs/cgroup/" + name), text);
  return cpu_limit(root.path());
}

TEST_CASE("a container's CPU limit is rounded up to whole cores") {
  CHECK(limit_among("0::/", {{"cpu.max", "200000 100000"}}) == 2);
  CHECK(limit_among("0::/", {{"cpu.max", "250000 100000"}}) == 3);
  CHECK(limit_among("0::/", {{"cpu.max", "10000 100000"}}) == 1);
  CHECK_FALSE(limit_among("0::/", {{"cpu.max", "max 100000"}}));
  CHECK_FALSE(limit_among("", {}));
}

TEST_CASE("a parent group's lower CPU limit counts") {
  CHECK(limit_among("0::/pod/planner", {{"pod/planner/cpu.max", "800000 100000"},
                                        {"pod/cpu.max", "400000 100000"}}) == 4);
}

TEST_CASE("the first version of control groups has CPU limits too") {
  const std::string groups = "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a";
  const auto with_quota = [&](const std::string& quota) {
    return limit_among(groups, {{"cpu,cpuacct/cpu.cfs_quota_us", quota},
                                {"cpu,cpuacct/cpu.cfs_period_us", "50000"}});
  };
  CHECK(with_quota("150000") == 3);
  CHECK_FALSE(with_quota("-1"));
}

}  // namespace
}  // namespace shardplan
