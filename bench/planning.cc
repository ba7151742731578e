// Time and memory to plan, for the whole command and for the search alone.
#include <fstream>
#include <string>

#include <nlohmann/json.hpp>

#include "bench/command.h"
#include "bench/report.h"
#include "planner/import/hugging_face.h"
#include "planner/search/search.h"

namespace shardplan::bench {
namespace {

constexpr const char* kLlama = SHARDPLAN_EXAMPLES "/llama-3-8b.json";
constexpr int kSequence = 8192;
constexpr int kGlobalBatch = 128;

CommandCost median_cost(const std::string& model, std::string_view cluster, int batch,
                        int sequence) {
  return command_cost({"plan", model, "--cluster", std::string(cluster), "--global-batch",
                       std::to_string(batch), "--seq-len", std::to_string(sequence)},
                      kRuns);
}

void bench_command(Report& report) {
  const CommandCost cost = median_cost(kLlama, "h100:8x8", kGlobalBatch, kSequence);
  Report::heading("shardplan plan: Llama-3-8B on h100:8x8, 128 x 8192 tokens, the whole command");
  report.target("CPU time", cost.cpu_seconds, "s", 1);
  Report::figure("wall time", cost.wall_seconds, "s");
  report.target("peak memory", cost.megabytes, "MB", 150);
}

// The smaller cluster has a tenth of the nodes, or a little less, and as many samples a device.
void bench_whole_cluster(Report& report, const std::string& name, int nodes, int batch,
                         int sequence) {
  const std::string model = SHARDPLAN_EXAMPLES "/" + name + ".json";
  const int fewer = nodes / 10;
  const CommandCost large = median_cost(model, fmt::format("h100:{}x8", nodes), batch, sequence);
  const CommandCost small =
      median_cost(model, fmt::format("h100:{}x8", fewer), batch * fewer / nodes, sequence);
  Report::heading(
      fmt::format("shardplan plan: {} on h100:{}x8, {} x {} tokens", name, nodes, batch, sequence));
  report.target("wall time", large.wall_seconds, "s", 5);
  Report::figure("CPU time", large.cpu_seconds, "s");
  report.target("peak memory", large.megabytes, "MB", 1000);
  Report::figure(fmt::format("wall time on {} nodes", fewer), small.wall_seconds, "s");
  report.target("ten times the devices", large.wall_seconds / small.wall_seconds, "x", 3);
}

double search_seconds(int layers, std::string_view cluster, int global_batch, const Pins& pins) {
  nlohmann::json config = nlohmann::json::parse(std::ifstream(kLlama));
  config["num_hidden_layers"] = layers;
  const Graph graph = import_hugging_face(config.dump(), kSequence).graph;
  const Job job = {.cluster = parse_cluster_preset(cluster), .global_batch = global_batch};
  return cpu_seconds([&] { find_plan(graph, job, pins); });
}

// The same cluster and batch, so the deeper model is also far tighter in memory. It also has more
// pipelines to choose from, so those are measured apart.
void bench_depth(Report& report, std::string_view cluster, int global_batch) {
  Report::heading(fmt::format("find_plan, graph to written plan: that model on {}, batch {}",
                              cluster, global_batch));
  const Pins one_stage = {.cp = 1, .pp = 1};
  const double shallow = search_seconds(32, cluster, global_batch, one_stage);
  const double deep = search_seconds(320, cluster, global_batch, one_stage);
  Report::figure("CPU time without pp and cp, 32 layers", shallow, "s");
  Report::figure("the same, 320 layers", deep, "s");
  report.target("ten times the layers", deep / shallow, "x", 2);
  Report::figure("CPU time with nothing pinned, 32 layers",
                 search_seconds(32, cluster, global_batch, {}), "s");
  Report::figure("the same, 320 layers", search_seconds(320, cluster, global_batch, {}), "s");
}

}  // namespace

void bench_planning(Report& report) {
  bench_command(report);
  bench_depth(report, "h100:8x8", kGlobalBatch);
  bench_whole_cluster(report, "llama-3.1-405b", 2048, 2048, kSequence);
  bench_whole_cluster(report, "deepseek-v3", 256, 8192, 4096);
}

}  // namespace shardplan::bench
