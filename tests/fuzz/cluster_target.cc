// A preset, a cluster file, or the output of nccl-tests to calibrate a cluster with.
#include <fmt/core.h>

#include "planner/cost/cluster.h"
#include "planner/cost/cluster_text.h"
#include "server/calibrating.h"
#include "tests/fuzz/target.h"
#include "tests/support/examples.h"

namespace shardplan::fuzz {
namespace {

// Of four ranks on two nodes.
std::string nccl_log(std::string_view program, std::string_view reduction, int parts,
                     double bus_share) {
  std::string log = fmt::format("$ mpirun {}_perf -b 1K\n# Using devices\n", program);
  for (int rank = 0; rank < 4; ++rank) {
    log += fmt::format("#  Rank {} Group 0 Pid 7 on gpu-{} device {} [0x07] NVIDIA H100\n", rank,
                       rank / 2, rank % 2);
  }
  log += "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n";
  for (const int bytes : {1 << 10, 1 << 20, 1 << 25, 1 << 30}) {
    const double microseconds = 40 + (bytes / 5e4);
    const double rate = bytes / microseconds / 1e3;
    log += fmt::format("{0} {1} float {2} -1 {3:.1f} {4:.2f} {5:.2f} 0 {3:.1f} {4:.2f} {5:.2f} 0\n",
                       bytes, bytes / 4 / parts, reduction, microseconds, rate, rate * bus_share);
  }
  return log;
}

std::vector<std::string> cluster_seeds() {
  const std::string all_reduce = nccl_log("all_reduce", "sum", 1, 1.5);
  const std::string all_gather = nccl_log("all_gather", "none", 4, 0.75);
  std::vector<std::string> seeds = {example_text("cluster.json"),
                                    all_reduce,
                                    all_reduce + all_gather,
                                    all_gather.substr(all_gather.find("# size")),
                                    nccl_log("reduce_scatter", "sum", 4, 0.75),
                                    nccl_log("alltoall", "none", 4, 0.75)};
  for (const std::string& device : preset_names()) {
    seeds.push_back(device + ":2x8");
    seeds.push_back(cluster_file_text(parse_cluster_preset(device + ":2x8")));
  }
  return seeds;
}

void check_written(const Cluster& cluster) {
  const std::string text = cluster_file_text(cluster);
  must_accept([&] {
    expect(cluster_file_text(parse_cluster_file(text)) == text, "the cluster reads back as it was");
  });
}

void check_cluster_input(const std::string& input) {
  may_refuse([&] { check_written(parse_cluster_preset(input)); });
  may_refuse([&] { check_written(parse_cluster_file(input)); });

  v1::CalibrateRequest request;
  request.mutable_cluster()->set_preset("h100:64x8");
  request.add_logs()->set_content(input);
  if (input.size() % 4 == 0) request.mutable_hints()->set_ranks(4);
  const std::string answer = answer_calibrate(request).SerializeAsString();
  v1::CalibrateResponse received;
  expect(received.ParseFromString(answer), "a client can parse the answer");
}

}  // namespace

Target cluster_target() { return {"cluster", cluster_seeds, check_cluster_input}; }

}  // namespace shardplan::fuzz
