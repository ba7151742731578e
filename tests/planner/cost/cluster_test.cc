#include "planner/cost/cluster.h"

#include <cmath>

#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "tests/support/catch.h"
#include "tests/support/examples.h"

namespace shardplan {
namespace {

// The file for h100:2x8 with the fields of `changes` laid over it.
Cluster h100_file(const std::string& changes) {
  auto file = nlohmann::json::parse(R"({"device": "h100", "nodes": 2, "devices_per_node": 8})");
  file.update(nlohmann::json::parse("{" + changes + "}"));
  return parse_cluster_file(file.dump());
}

double network_bandwidth(const std::string& text) {
  return h100_file(R"("between_nodes": {"bandwidth": ")" + text + "\"}").between_nodes.bandwidth;
}

TEST_CASE("A preset is read in any letter case") {
  const Cluster cluster = parse_cluster_preset(GENERATE("h100:2x8", "H100:2X8", " h100: 2 x 8"));
  CHECK(cluster.device.name == "h100");
  CHECK(cluster.nodes == 2);
  CHECK(device_count(cluster) == 16);
  CHECK(cluster.between_nodes.bandwidth == 50e9);
}

TEST_CASE("A device's memory is part of its name in GB or GiB, after any separator") {
  const std::string name = GENERATE("A100-80GB", "a100-80GiB", "a100_80gb", "A100 80GB");
  CHECK(parse_cluster_preset(name + ":2x8") == parse_cluster_preset("a100-80gb:2x8"));
  CHECK(h100_file(R"("device": ")" + name + "\"") == parse_cluster_preset("a100-80gb:2x8"));
}

TEST_CASE("Every preset is valid, and has nearly its nominal memory") {
  const auto [name, gib] = GENERATE(table<std::string, int64_t>({{"a100-40gb", 40},
                                                                 {"a100-80gb", 80},
                                                                 {"h100", 80},
                                                                 {"h200", 141},
                                                                 {"b200", 180},
                                                                 {"mi300x", 192},
                                                                 {"ascend-910b", 64},
                                                                 {"cpu", 8}}));
  const Cluster cluster = parse_cluster_preset(name + ":2x8");
  CHECK(cluster.device.memory_bytes <= gib << 30);
  CHECK(cluster.device.memory_bytes > (gib << 30) / 100 * 98);
  CHECK(cluster.inside_node.bandwidth > cluster.between_nodes.bandwidth);
}

TEST_CASE("A bad preset is refused with its cause") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {"h1000:2x8", "did you mean \"h100\"?"},
      {"a100:2x8", R"(did you mean "a100-40gb" or "a100-80gb"?)"},
      {"H100-SXM:2x8", "did you mean \"h100\"?"},
      {"tpu-v5p:2x8", "choose from a100-40gb"},
      {"rtx4090:1x4", "A cluster file can give the figures"},
      {"", "such as h100:2x8"},
      {"h100", "such as h100:2x8"},
      {"h100:16", "such as h100:2x8"},
      {"h100:2x8x2", "such as h100:2x8"},
      {"h100:0x8", "nodes must be at least 1"},
      {"h100:2x-8", "devices_per_node must be at least 1"},
      {"h100:4611686018427387904x8", "limit of 262144 devices"},
  }));
  CHECK_THROWS_AS(parse_cluster_preset(text), BadInput);
  CHECK_THROWS_WITH(parse_cluster_preset(text), mentions(message));
}

TEST_CASE("A figure that is not finite or not physical is refused by name") {
  Cluster cluster = parse_cluster_preset("h100:2x8");
  cluster.between_nodes.bandwidth = GENERATE(as<double>{}, NAN, INFINITY, 0, 400);
  CHECK_THROWS_WITH(check_cluster(cluster), mentions("between_nodes.bandwidth must be"));
}

TEST_CASE("A cluster file changes only the figures that it gives") {
  CHECK(h100_file(R"("comment": "ours")") == parse_cluster_preset("h100:2x8"));

  const Cluster cluster = parse_cluster_file(example_text("cluster.json"));
  Cluster expected = parse_cluster_preset("h100:4x8");
  expected.device.memory_bytes = int64_t{76} << 30;
  expected.between_nodes.bandwidth = 25e9;
  expected.between_nodes.latency = 15 * 1e-6;
  CHECK(cluster == expected);
}

TEST_CASE("A cluster file may describe the tiles and the host, or leave them out with a 0") {
  const Device device = h100_file(R"("device": {"preset": "h100", "cores": 114, "tile": 0,
      "issue": "0 us", "vendor_attention_efficiency": 0.4})")
                            .device;
  CHECK(device.cores == 114);
  CHECK(device.tile == 0);
  CHECK(device.issue_seconds == 0);
  CHECK(device.vendor_attention_efficiency == 0.4);
}

TEST_CASE("Bits and bytes are told apart, and never guessed") {
  CHECK(network_bandwidth(GENERATE("200 Gbps", "200gbps", "200 Gb/s", "200 GBIT/S", "25 GB/s",
                                   "25GBps")) == 25e9);
  CHECK_THROWS_WITH(network_bandwidth("200 gb/s"), mentions("a number and a unit"));
}

TEST_CASE("A device without a preset needs only its data sheet") {
  const std::string device = R"("inside_node": {"bandwidth": "32 GB/s"}, "device": {
      "peak_flops": "180 tflops", "memory": "48GB", "memory_bandwidth": "0.5 TB/s"})";
  const Cluster cluster = h100_file(device + R"(, "nodes": 1)");
  CHECK(cluster.device.peak_flops == 180e12);
  CHECK(cluster.device.peak_float32_flops == 90e12);
  CHECK(cluster.device.memory_bytes == int64_t{48} << 30);
  CHECK(cluster.device.memory_bandwidth == 500e9);
  CHECK_THROWS_WITH(h100_file(device), "between_nodes is missing");
}

TEST_CASE("A bad cluster file is refused by field") {
  const auto [changes, message] = GENERATE(table<std::string, std::string>({
      {R"("format_version": 2, "racks": 3)", "format_version 2 needs a newer"},
      {R"("between_node": {})", "did you mean \"between_nodes\"?"},
      {R"("inside_node": {"bandwith": "1 GB/s"})", "did you mean \"bandwidth\"?"},
      {R"("device": {"preset": "h100", "memroy": "1 GiB"})", "did you mean \"memory\"?"},
      {R"("device": {"preset": "h100", "memory": "80"})", "device.memory must be a size"},
      {R"("device": {"memory": "80 GiB"})", "device.peak_flops is missing"},
      {R"("between_nodes": {"bandwidth": 400})", "between_nodes.bandwidth must be a number and"},
      {R"("between_nodes": {"latency": "-1 us"})", "between_nodes.latency must be from 0"},
      {R"("inside_node": {"efficiency": 80})", "inside_node.efficiency must be a number from 0"},
      {R"("device": {"preset": "h100", "tile": 1000000})", "device.tile must be from 0"},
      {R"("device": {"preset": "h100", "issue": 70})", "device.issue must be a number and"},
      {R"("nodes": null)", "nodes is missing"},
      {R"("nodes": 100000)", "limit of 262144 devices"},
  }));
  CHECK_THROWS_WITH(h100_file(changes), mentions(message));
}

}  // namespace
}  // namespace shardplan
