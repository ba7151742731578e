// The cluster file of docs/clusters.md.
#include <array>
#include <charconv>
#include <optional>
#include <span>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/format_version.h"
#include "base/json.h"
#include "base/text.h"
#include "device_matrix/device_matrix.h"
#include "planner/cost/cluster.h"
#include "planner/cost/cluster_text.h"
#include "planner/cost/presets.h"

namespace shardplan {
namespace {

struct Unit {
  std::string_view name;
  double scale;
};

constexpr auto kFlopsUnits = std::to_array<Unit>({{"TFLOP/s", 1e12},
                                                  {"GFLOP/s", 1e9},
                                                  {"PFLOP/s", 1e15},
                                                  {"TFLOPS", 1e12},
                                                  {"GFLOPS", 1e9},
                                                  {"PFLOPS", 1e15}});
constexpr auto kBandwidthUnits = std::to_array<Unit>({{"GB/s", 1e9},
                                                      {"MB/s", 1e6},
                                                      {"TB/s", 1e12},
                                                      {"GBps", 1e9},
                                                      {"Gbps", 1e9 / 8},
                                                      {"gbps", 1e9 / 8},
                                                      {"Gb/s", 1e9 / 8},
                                                      {"Gbit/s", 1e9 / 8},
                                                      {"Mb/s", 1e6 / 8},
                                                      {"Tb/s", 1e12 / 8}});
constexpr auto kTimeUnits =
    std::to_array<Unit>({{"us", 1e-6}, {"µs", 1e-6}, {"μs", 1e-6}, {"ns", 1e-9}, {"ms", 1e-3}});

// Letter case matters only where it tells two units apart, as in GB/s and Gb/s.
std::optional<double> unit_scale(std::string_view name, std::span<const Unit> units) {
  std::vector<double> alike;
  for (const Unit& unit : units) {
    if (unit.name == name) return unit.scale;
    if (lower_case(unit.name) == lower_case(name)) alike.push_back(unit.scale);
  }
  return alike.size() == 1 ? std::optional(alike[0]) : std::nullopt;
}

// A bare number is refused: 400 could be gigabits or gigabytes.
double quantity(const JsonField& field, std::span<const Unit> units) {
  const std::string text = field.is_text() ? field.text() : "";
  double amount = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), amount);
  const auto scale = unit_scale(trim(text.substr(end - text.data())), units);
  if (error == std::errc() && scale) return amount * *scale;

  std::vector<std::string_view> names;
  for (const Unit& unit : units) names.push_back(unit.name);
  field.reject(fmt::format(R"(a number and a unit ({}), such as "10 {}")", fmt::join(names, ", "),
                           names[0]));
}

// A figure that is still zero has no preset behind it, so the file must give it.
void read_quantity(const JsonField& owner, std::string_view key, std::span<const Unit> units,
                   double& figure) {
  if (figure == 0 || owner.find(key)) figure = quantity(owner.at(key), units);
}

void read_efficiency(const JsonField& owner, std::string_view key, double& share) {
  if (const auto field = owner.find(key)) share = field->number(0, 1);
}

int64_t memory_size(const JsonField& field) {
  constexpr int64_t kLeast = 1 << 20;  // anything less has lost its unit
  const auto bytes = field.is_text() ? parse_bytes(field.text()) : std::nullopt;
  if (!bytes || *bytes < kLeast) field.reject(R"(a size of 1 MiB or more, such as "80 GiB")");
  return *bytes;
}

void read_device(const JsonField& fields, Device& device) {
  fields.expect_keys(std::vector<std::string>{
      "preset", "name", "peak_flops", "peak_float32_flops", "matmul_efficiency",
      "attention_efficiency", "memory", "memory_bandwidth", "memory_efficiency", "launch",
      "vendor_attention_efficiency", "cores", "tile", "issue"});
  if (const auto name = fields.find("name")) device.name = name->text();
  read_quantity(fields, "peak_flops", kFlopsUnits, device.peak_flops);
  if (device.peak_float32_flops == 0) device.peak_float32_flops = device.peak_flops / 2;
  read_quantity(fields, "peak_float32_flops", kFlopsUnits, device.peak_float32_flops);
  read_efficiency(fields, "matmul_efficiency", device.matmul_efficiency);
  read_efficiency(fields, "attention_efficiency", device.attention_efficiency);
  if (device.memory_bytes == 0 || fields.find("memory")) {
    device.memory_bytes = memory_size(fields.at("memory"));
  }
  read_quantity(fields, "memory_bandwidth", kBandwidthUnits, device.memory_bandwidth);
  read_efficiency(fields, "memory_efficiency", device.memory_efficiency);
  read_quantity(fields, "launch", kTimeUnits, device.launch_seconds);
  read_efficiency(fields, "vendor_attention_efficiency", device.vendor_attention_efficiency);
  if (const auto cores = fields.find("cores")) device.cores = cores->integer(0, INT32_MAX);
  if (const auto tile = fields.find("tile")) device.tile = tile->integer(0, INT32_MAX);
  if (const auto issue = fields.find("issue")) device.issue_seconds = quantity(*issue, kTimeUnits);
}

void read_link(const JsonField& file, std::string_view key, Link& link) {
  if (link.bandwidth > 0 && !file.find(key)) return;
  const JsonField fields = file.at(key);
  fields.expect_keys(std::vector<std::string>{"bandwidth", "efficiency", "latency"});
  read_quantity(fields, "bandwidth", kBandwidthUnits, link.bandwidth);
  read_efficiency(fields, "efficiency", link.efficiency);
  read_quantity(fields, "latency", kTimeUnits, link.latency);
}

void read_host(const JsonField& fields, Host& host) {
  fields.expect_keys(std::vector<std::string>{"memory", "link"});
  if (const auto memory = fields.find("memory")) {
    const bool is_none = memory->is_text() && parse_bytes(memory->text()) == 0;
    host.memory_bytes = is_none ? 0 : memory_size(*memory);
  }
  read_link(fields, "link", host.link);
}

// A server's link is like a device's between nodes, unless it is given.
ParameterServers read_servers(const JsonField& fields, const Link& network) {
  fields.expect_keys(std::vector<std::string>{"count", "memory", "link"});
  const int64_t count = fields.at("count").integer(0, INT32_MAX);
  ParameterServers servers = {count, memory_size(fields.at("memory")), network};
  read_link(fields, "link", servers.link);
  return count > 0 ? servers : ParameterServers();
}

// `device` is a preset's name, or an object of figures that may name one.
Cluster device_with_preset_links(const JsonField& device) {
  if (device.is_text()) return find_preset(device.text());
  const auto preset = device.find("preset");
  Cluster cluster = preset ? find_preset(preset->text()) : blank_preset();
  read_device(device, cluster.device);
  return cluster;
}

}  // namespace

Cluster parse_cluster_file(std::string_view json, std::vector<std::string>* warnings) {
  const JsonField file = JsonField::parse(json);
  if (const auto version = file.find("format_version")) {
    check_format_version(version->integer(1, INT32_MAX), kClusterFormatVersion);
  }
  file.expect_keys(std::vector<std::string>{"format_version", "device", "nodes", "devices_per_node",
                                            "inside_node", "between_nodes", "host",
                                            "parameter_servers"});
  Cluster cluster = device_with_preset_links(file.at("device"));
  cluster.nodes = file.at("nodes").integer(1, kMaxDevices);
  cluster.devices_per_node = file.at("devices_per_node").integer(1, kMaxDevices);
  read_link(file, "inside_node", cluster.inside_node);
  if (cluster.nodes == 1 && cluster.between_nodes.bandwidth == 0) {
    cluster.between_nodes.bandwidth = cluster.inside_node.bandwidth;  // nothing crosses it
  }
  read_link(file, "between_nodes", cluster.between_nodes);
  if (const auto host = file.find("host")) read_host(*host, cluster.host);
  if (const auto servers = file.find("parameter_servers")) {
    cluster.parameter_servers = read_servers(*servers, cluster.between_nodes);
  }
  check_cluster(cluster);
  if (warnings != nullptr) file.warn_of_extra_keys(*warnings);
  return cluster;
}

}  // namespace shardplan
