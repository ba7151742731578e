// How the whole command's time and memory grow with the graph.
#include <filesystem>
#include <fstream>
#include <string>

#include "bench/command.h"
#include "bench/deep_graph.h"
#include "bench/report.h"
#include "tests/support/scratch_folder.h"

namespace shardplan::bench {
namespace {

constexpr int kSmallGraph = 10'000;
constexpr int kScaleRuns = 3;

CommandCost cost_with(const std::string& command, int operators, bool repeat) {
  const ScratchFolder folder;
  const std::string path = folder.path("graph.json");
  {
    std::ofstream file(path);
    write_deep_graph(file, operators, repeat);
  }
  // A search of a graph that does not fold takes half a minute.
  const int runs = repeat || command == "estimate" ? kScaleRuns : 1;
  return command_cost({command, path, "--cluster", "h100:2x8"}, runs);
}

void bench_growth(Report& report, const std::string& command, bool repeat) {
  const CommandCost small = cost_with(command, kSmallGraph, repeat);
  const CommandCost large = cost_with(command, 10 * kSmallGraph, repeat);
  Report::heading(fmt::format("shardplan {} on h100:2x8: {}", command,
                              repeat ? "repeated blocks" : "nothing to fold"));
  Report::figure("CPU time, 10,000 operators", small.cpu_seconds, "s");
  Report::figure("CPU time, 100,000 operators", large.cpu_seconds, "s");
  report.target("ten times the graph", large.cpu_seconds / small.cpu_seconds, "x", 12);
  Report::figure("peak memory, 10,000 operators", small.megabytes, "MB");
  Report::figure("peak memory, 100,000 operators", large.megabytes, "MB");
  report.target("ten times the graph", large.megabytes / small.megabytes, "x", 12);
}

}  // namespace

void bench_scale(Report& report) {
  bench_growth(report, "plan", true);
  bench_growth(report, "plan", false);
  // The limit on work levels off that search. One layout shows how the work itself grows.
  bench_growth(report, "estimate", false);
}

}  // namespace shardplan::bench
