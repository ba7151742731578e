#include "planner/cost/presets.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan {
namespace {

// Where no driver's report is published: 99% of the nominal size, as on A100 and H100.
constexpr int64_t reported_memory(int64_t nominal_gib) { return (nominal_gib << 30) / 100 * 99; }

constexpr double kPcie5Bandwidth = 64e9;  // x16

constexpr Link network_link(double gbps) {
  return {.bandwidth = gbps * 1e9 / 8, .efficiency = 0.75, .latency = 10e-6};
}

// The figures that tell one preset from another. docs/clusters.md says which are fitted.
struct DataSheet {
  std::string name;
  double flops = 0;
  double float32_share = 0.5;
  double matmul_efficiency = 0.7;
  double attention_efficiency = 0.3;
  double vendor_attention_efficiency = 0;
  int64_t cores = 0;
  int64_t tile = 128;
  double launch_seconds = 5e-6;
  double issue_seconds = 70e-6;
  int64_t memory = 0;
  double memory_bandwidth = 0;
  Link inside = {0, 0.8, 2.5e-6};
  Link between = network_link(0);
  double host_bandwidth = 32e9;  // PCIe 4.0 x16
};

Cluster single_device(DataSheet sheet) {
  return {.device = {.name = std::move(sheet.name),
                     .peak_flops = sheet.flops,
                     .peak_float32_flops = sheet.flops * sheet.float32_share,
                     .matmul_efficiency = sheet.matmul_efficiency,
                     .attention_efficiency = sheet.attention_efficiency,
                     .memory_bytes = sheet.memory,
                     .memory_bandwidth = sheet.memory_bandwidth,
                     .memory_efficiency = 0.75,
                     .launch_seconds = sheet.launch_seconds,
                     .vendor_attention_efficiency = sheet.vendor_attention_efficiency,
                     .cores = sheet.cores,
                     .tile = sheet.tile,
                     .issue_seconds = sheet.issue_seconds},
          .inside_node = sheet.inside,
          .between_nodes = sheet.between,
          .host = {.link = {sheet.host_bandwidth, Host().link.efficiency, Host().link.latency}}};
}

DataSheet ampere(std::string name, int64_t memory, double memory_bandwidth) {
  return {.name = std::move(name),
          .flops = 312e12,
          .matmul_efficiency = 0.80,
          .attention_efficiency = 0.29,
          .vendor_attention_efficiency = 0.6,
          .cores = 108,
          .memory = memory,
          .memory_bandwidth = memory_bandwidth,
          .inside = {300e9, 0.8, 2.5e-6},
          .between = network_link(200)};
}

DataSheet hopper(std::string name, int64_t memory, double memory_bandwidth) {
  return {.name = std::move(name),
          .flops = 989e12,
          .matmul_efficiency = 0.62,
          .attention_efficiency = 0.16,
          .vendor_attention_efficiency = 0.5,
          .cores = 132,
          .memory = memory,
          .memory_bandwidth = memory_bandwidth,
          .inside = {450e9, 0.8, 1e-6},
          .between = network_link(400),
          .host_bandwidth = kPcie5Bandwidth};
}

std::vector<DataSheet> data_sheets() {
  return {
      ampere("a100-40gb", 42'405'855'232, 1.555e12),
      ampere("a100-80gb", 85'100'068'864, 2.039e12),
      hopper("h100", 85'045'477'376, 3.35e12),
      hopper("h200", reported_memory(141), 4.8e12),
      {.name = "b200",
       .flops = 2250e12,
       .matmul_efficiency = 0.45,
       .attention_efficiency = 0.15,
       .vendor_attention_efficiency = 0.35,
       .cores = 148,
       .memory = reported_memory(180),
       .memory_bandwidth = 7.7e12,
       .inside = {900e9, 0.76, 1e-6},
       .between = network_link(400),
       .host_bandwidth = kPcie5Bandwidth},
      {.name = "mi300x",
       .flops = 1307e12,
       .matmul_efficiency = 0.44,
       .attention_efficiency = 0.15,
       .vendor_attention_efficiency = 0.3,
       .cores = 304,
       .memory = reported_memory(192),
       .memory_bandwidth = 5.3e12,
       .inside = {448e9, 0.7, 2.5e-6},
       .between = network_link(400),
       .host_bandwidth = kPcie5Bandwidth},
      {.name = "ascend-910b",
       .flops = 320e12,
       .float32_share = 0.25,
       .vendor_attention_efficiency = 0.4,
       .cores = 24,
       .memory = reported_memory(64),
       .memory_bandwidth = 1.2e12,
       .inside = {196e9, 0.76, 2.5e-6},
       .between = network_link(200)},
      {.name = "cpu",
       .flops = 100e9,
       .float32_share = 1,
       .attention_efficiency = 0.5,
       .tile = 8,
       .launch_seconds = 20e-6,
       .issue_seconds = 0,  // the host is the device, so nothing is issued ahead
       .memory = int64_t{8} << 30,
       .memory_bandwidth = 10e9,
       .inside = {2e9, 0.8, 50e-6},
       .between = {1.25e9, 0.9, 100e-6}},
  };
}

// "A100 80GiB" becomes "a100-80gb".
std::string preset_spelling(std::string_view name) {
  std::string spelt = lower_case(trim(name));
  std::ranges::replace_if(spelt, [](char letter) { return letter == '_' || letter == ' '; }, '-');
  if (spelt.ends_with("gib")) spelt.erase(spelt.size() - 2, 1);
  return spelt;
}

std::string_view chip_of(std::string_view preset) { return preset.substr(0, preset.find('-')); }

}  // namespace

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const DataSheet& sheet : data_sheets()) names.push_back(sheet.name);
  return names;
}

Cluster find_preset(std::string_view name) {
  const std::string spelt = preset_spelling(name);
  std::vector<std::string> of_that_chip;
  for (const DataSheet& sheet : data_sheets()) {
    if (sheet.name == spelt) return single_device(sheet);
    if (chip_of(sheet.name) == chip_of(spelt)) of_that_chip.push_back(in_quotes(sheet.name));
  }
  // By its letters, "a100" is nearest to "h100", which is another chip.
  if (!of_that_chip.empty()) {
    refuse("unknown device {}; did you mean {}?", in_quotes(name), fmt::join(of_that_chip, " or "));
  }
  refuse("unknown device {}; {}\nA cluster file can give the figures of any other device.",
         in_quotes(name), suggestion(name, preset_names()));
}

Cluster blank_preset() { return single_device({.name = "custom"}); }

Cluster parse_cluster_preset(std::string_view text) {
  const std::vector<std::string_view> parts = split_text(text, ':');
  const std::string size = parts.size() == 2 ? lower_case(parts[1]) : "";
  const std::vector<std::string_view> counts = split_text(size, 'x');
  const auto nodes = counts.size() == 2 ? parse_integer(counts[0]) : std::nullopt;
  const auto devices_per_node = counts.size() == 2 ? parse_integer(counts[1]) : std::nullopt;
  if (!nodes || !devices_per_node) {
    refuse("a cluster is DEVICE:NODESxDEVICES_PER_NODE, such as h100:2x8, not {}", in_quotes(text));
  }
  Cluster cluster = find_preset(parts[0]);
  cluster.nodes = *nodes;
  cluster.devices_per_node = *devices_per_node;
  check_cluster(cluster);
  return cluster;
}

}  // namespace shardplan
