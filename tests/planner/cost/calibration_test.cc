#include "planner/cost/calibration.h"

#include <algorithm>
#include <random>

#include "planner/cost/cluster_text.h"
#include "planner/cost/least_squares.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

double modelled_seconds(const Cluster& cluster, const CollectiveTiming& timing) {
  return latency_seconds(cluster, timing.spread, timing.kind) +
         transfer_seconds(cluster, timing.spread, timing.kind, timing.bytes);
}

// Appends sizes from `least` to `most` bytes, doubling, as `truth` would take them.
void add_sweep(Timings& timings, const Cluster& truth, StepKind kind, Spread spread,
               int64_t least = 8, int64_t most = int64_t{1} << 33) {
  for (int64_t bytes = least; bytes <= most; bytes *= 2) {
    CollectiveTiming& timing = timings.collectives.emplace_back();
    timing = {kind, spread, bytes};
    timing.seconds = modelled_seconds(truth, timing);
  }
}

double reached_bandwidth(const Link& link) { return link.bandwidth * link.efficiency; }

bool was_kept(const Calibration& result, std::string_view name) {
  return std::ranges::count(result.kept, name) == 1;
}

Cluster with_slower_links(Cluster cluster) {
  cluster.inside_node = {.bandwidth = 170e9, .efficiency = 1, .latency = 3.3e-6};
  cluster.between_nodes = {.bandwidth = 7e9, .efficiency = 1, .latency = 41e-6};
  return cluster;
}

TEST_CASE("Both links are found again from each collective, through noise and an outlier") {
  const StepKind kind = GENERATE(StepKind::kAllReduce, StepKind::kAllGather,
                                 StepKind::kReduceScatter, StepKind::kAllToAll);
  const Cluster start = parse_cluster_preset("h100:4x8");
  Timings timings;
  add_sweep(timings, with_slower_links(start), kind, {8, 4});
  add_sweep(timings, with_slower_links(start), kind, {8, 1});
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test is seeded
  for (CollectiveTiming& timing : timings.collectives) {
    timing.seconds *= 0.98 + (0.0004 * static_cast<double>(random() % 101));
  }
  timings.collectives[0].seconds *= 100;

  const Calibration result = calibrate(start, timings);
  CHECK(reached_bandwidth(result.cluster.inside_node) == Approx(170e9).epsilon(0.02));
  CHECK(reached_bandwidth(result.cluster.between_nodes) == Approx(7e9).epsilon(0.02));
  CHECK(result.cluster.inside_node.latency == Approx(3.3e-6).epsilon(0.05));
  CHECK(result.cluster.between_nodes.latency == Approx(41e-6).epsilon(0.05));
  CHECK(result.cluster.device == start.device);
  REQUIRE(result.fits.size() == 2);
  CHECK(result.fits[0].mean_error < 0.02);
  CHECK(result.fits[1].worst_error == Approx(0.99).epsilon(0.01));
}

TEST_CASE("A figure that the sizes say nothing about keeps its value") {
  const Cluster start = parse_cluster_preset("h100:2x8");
  Timings timings;
  SECTION("small sizes") {
    add_sweep(timings, with_slower_links(start), StepKind::kAllReduce, {8, 1}, 8, 4096);
    const Calibration result = calibrate(start, timings);
    CHECK(result.cluster.inside_node.efficiency == start.inside_node.efficiency);
    CHECK(was_kept(result, "inside_node.bandwidth"));
    CHECK_FALSE(was_kept(result, "inside_node.latency"));
    CHECK(result.cluster.between_nodes == start.between_nodes);
  }
  SECTION("one large size") {
    add_sweep(timings, with_slower_links(start), StepKind::kAllReduce, {8, 1}, 1 << 30, 1 << 30);
    const Calibration result = calibrate(start, timings);
    CHECK(result.cluster.inside_node.latency == start.inside_node.latency);
    CHECK(reached_bandwidth(result.cluster.inside_node) == Approx(170e9).epsilon(0.01));
  }
}

TEST_CASE("Runs across nodes that outpace the preset's inside link are reproduced all the same") {
  const Cluster start = parse_cluster_preset("h100:2x8");
  Cluster truth = start;
  truth.inside_node.bandwidth *= 2;
  Timings timings;
  add_sweep(timings, truth, StepKind::kAllReduce, {8, 2});
  const Calibration result = calibrate(start, timings);
  CHECK(result.fits.at(0).worst_error < 0.01);
  CHECK(result.cluster.inside_node.efficiency == 1);
  CHECK_THAT(result.notes.at(0), mentions("inside_node.bandwidth"));
}

TEST_CASE("Kernels give the device's rates") {
  Cluster start = parse_cluster_preset("cpu:1x1");
  start.device.cores = 0;
  const auto matmul = [](DType dtype, double rate) {
    return KernelTiming{TimedKernel::kMatmul, {4096, 2048, 1024}, dtype, 0x1p34 / rate};
  };
  const Timings timings = {
      .kernels = {{TimedKernel::kAdd, {1}, DType::kFloat32, 2e-6},
                  {TimedKernel::kAdd, {1'000'000}, DType::kFloat32, 2e-6 + (12e6 / 30e9)},
                  matmul(DType::kBFloat16, 400e9),
                  matmul(DType::kFloat32, 25e9)}};
  const Device device = calibrate(start, timings).cluster.device;
  CHECK(device.launch_seconds == Approx(2e-6).epsilon(0.01));
  CHECK(device.memory_bandwidth * device.memory_efficiency == Approx(30e9).epsilon(0.01));
  CHECK(device.peak_flops * device.matmul_efficiency == Approx(400e9).epsilon(0.05));
  CHECK(device.peak_float32_flops * device.matmul_efficiency == Approx(25e9).epsilon(0.05));
}

TEST_CASE("With every figure left out, a fit has only its loss") {
  const LeastSquares fit =
      solve_least_squares([](const std::vector<double>&) { return std::vector{0.0, 0.12}; }, {});
  CHECK(fit.unknowns.empty());
  CHECK(fit.loss == Approx(0.04));
}

TEST_CASE("A timing that makes no sense is refused by its place") {
  const auto fit = [](const Timings& timings) {
    calibrate(parse_cluster_preset("h100:1x8"), timings);
  };
  CHECK_THROWS_WITH(fit({}), mentions("nothing to fit"));
  CHECK_THROWS_WITH(fit({.collectives = {{StepKind::kAllReduce, {8, 1}, 8, 0}}}),
                    mentions("collectives[0]: seconds"));
  CHECK_THROWS_WITH(fit({.collectives = {{StepKind::kAllReduce, {1, 1}, 8, 1}}}),
                    mentions("not 1 on each of 1 nodes"));
  CHECK_THROWS_WITH(fit({.kernels = {{TimedKernel::kMatmul, {8}, DType::kFloat32, 1}}}),
                    mentions("kernels[0]: sizes must be [rows"));
}

TEST_CASE("A written cluster file reads back with every figure") {
  for (const std::string& name : preset_names()) {
    const Cluster cluster = parse_cluster_preset(name + ":3x4");
    const std::string text = cluster_file_text(cluster);
    CHECK_THAT(text, mentions(R"("format_version": 1)"));
    const Cluster read = parse_cluster_file(text);
    CHECK(cluster_file_text(read) == text);
    CHECK(read.device.memory_bytes == cluster.device.memory_bytes);
    CHECK(read.device.peak_flops == Approx(cluster.device.peak_flops));
    CHECK(read.device.issue_seconds == Approx(cluster.device.issue_seconds));
    CHECK(read.between_nodes.bandwidth == Approx(cluster.between_nodes.bandwidth));
  }
}

}  // namespace
}  // namespace shardplan
