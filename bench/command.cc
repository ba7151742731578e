#include "bench/command.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/report.h"

namespace shardplan::bench {
namespace {

CommandCost run_cli(std::vector<std::string> words) {
  words.insert(words.begin(), SHARDPLAN_CLI);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  const auto start = std::chrono::steady_clock::now();
  pid_t child = 0;
  int status = posix_spawn(&child, SHARDPLAN_CLI, &quiet, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&quiet);
  rusage usage{};
  if (status == 0) wait4(child, &status, 0, &usage);
  if (status != 0) throw std::runtime_error("shardplan failed");
  const auto seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_usec) / 1e6);
  };
  return {seconds(usage.ru_utime) + seconds(usage.ru_stime),
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
          static_cast<double>(usage.ru_maxrss) * 1024 / 1e6};
}

}  // namespace

CommandCost command_cost(const std::vector<std::string>& words, int runs) {
  std::vector<double> cpu(runs);
  std::vector<double> wall(runs);
  std::vector<double> megabytes(runs);
  for (int run = 0; run < runs; ++run) {
    const CommandCost cost = run_cli(words);
    cpu[run] = cost.cpu_seconds;
    wall[run] = cost.wall_seconds;
    megabytes[run] = cost.megabytes;
  }
  return {median(cpu), median(wall), median(megabytes)};
}

}  // namespace shardplan::bench
