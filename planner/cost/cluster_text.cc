#include "planner/cost/cluster_text.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace shardplan {
namespace {

std::string flops_text(double flops) { return fmt::format("{:g} TFLOP/s", flops / 1e12); }
std::string bandwidth_text(double bytes) { return fmt::format("{:g} GB/s", bytes / 1e9); }
std::string memory_text(int64_t bytes) {
  return fmt::format("{} GiB", static_cast<double>(bytes) / 0x1p30);
}
std::string delay_text(double seconds) { return fmt::format("{:g} us", seconds * 1e6); }
nlohmann::ordered_json share_number(double share) {
  return nlohmann::ordered_json::parse(fmt::format("{:g}", share));
}

nlohmann::ordered_json device_fields(const Device& device) {
  return {{"name", device.name},
          {"peak_flops", flops_text(device.peak_flops)},
          {"peak_float32_flops", flops_text(device.peak_float32_flops)},
          {"matmul_efficiency", share_number(device.matmul_efficiency)},
          {"attention_efficiency", share_number(device.attention_efficiency)},
          {"vendor_attention_efficiency", share_number(device.vendor_attention_efficiency)},
          {"cores", device.cores},
          {"tile", device.tile},
          {"memory", memory_text(device.memory_bytes)},
          {"memory_bandwidth", bandwidth_text(device.memory_bandwidth)},
          {"memory_efficiency", share_number(device.memory_efficiency)},
          {"launch", delay_text(device.launch_seconds)},
          {"issue", delay_text(device.issue_seconds)}};
}

nlohmann::ordered_json link_fields(const Link& link) {
  return {{"bandwidth", bandwidth_text(link.bandwidth)},
          {"efficiency", share_number(link.efficiency)},
          {"latency", delay_text(link.latency)}};
}

}  // namespace

std::string cluster_file_text(const Cluster& cluster) {
  nlohmann::ordered_json file = {{"format_version", kClusterFormatVersion},
                                 {"nodes", cluster.nodes},
                                 {"devices_per_node", cluster.devices_per_node},
                                 {"device", device_fields(cluster.device)},
                                 {"inside_node", link_fields(cluster.inside_node)},
                                 {"between_nodes", link_fields(cluster.between_nodes)}};
  file["host"] = {{"memory", memory_text(cluster.host.memory_bytes)},
                  {"link", link_fields(cluster.host.link)}};
  if (const ParameterServers& servers = cluster.parameter_servers; servers.count > 0) {
    file["parameter_servers"] = {{"count", servers.count},
                                 {"memory", memory_text(servers.memory_bytes)},
                                 {"link", link_fields(servers.link)}};
  }
  return file.dump(2) + "\n";
}

}  // namespace shardplan
