#include "planner/cost/cluster.h"

#include "base/errors.h"
#include "device_matrix/device_matrix.h"

namespace shardplan {
namespace {

struct FigureRange {
  double least;
  double most;
  std::string_view unit;
};

// Wide enough for any machine, and narrow enough to catch a figure in the wrong unit.
constexpr FigureRange kFlopsRange = {1e6, 1e20, " FLOP/s"};
constexpr FigureRange kBandwidthRange = {1e5, 1e17, " bytes/s"};
constexpr FigureRange kMemoryRange = {1, 1e17, " bytes"};
constexpr FigureRange kHostMemoryRange = {0, 1e17, " bytes"};
constexpr FigureRange kEfficiencyRange = {0.001, 1, ""};
constexpr FigureRange kDelayRange = {0, 0.5, " seconds"};
constexpr FigureRange kShareRange = {0, 1, ""};
constexpr FigureRange kCountRange = {0, 65'536, ""};

void check_figure(std::string_view owner, std::string_view field, double value,
                  const FigureRange& range) {
  if (range.least <= value && value <= range.most) return;
  refuse("{}.{} must be from {:g} to {:g}{}, not {:g}", owner, field, range.least, range.most,
         range.unit, value);
}

void check_device(const Device& device) {
  check_figure("device", "peak_flops", device.peak_flops, kFlopsRange);
  check_figure("device", "peak_float32_flops", device.peak_float32_flops, kFlopsRange);
  check_figure("device", "matmul_efficiency", device.matmul_efficiency, kEfficiencyRange);
  check_figure("device", "attention_efficiency", device.attention_efficiency, kEfficiencyRange);
  check_figure("device", "memory_bytes", static_cast<double>(device.memory_bytes), kMemoryRange);
  check_figure("device", "memory_bandwidth", device.memory_bandwidth, kBandwidthRange);
  check_figure("device", "memory_efficiency", device.memory_efficiency, kEfficiencyRange);
  check_figure("device", "launch_seconds", device.launch_seconds, kDelayRange);
  check_figure("device", "vendor_attention_efficiency", device.vendor_attention_efficiency,
               kShareRange);
  check_figure("device", "cores", static_cast<double>(device.cores), kCountRange);
  check_figure("device", "tile", static_cast<double>(device.tile), kCountRange);
  check_figure("device", "issue_seconds", device.issue_seconds, kDelayRange);
}

void check_link(std::string_view name, const Link& link) {
  check_figure(name, "bandwidth", link.bandwidth, kBandwidthRange);
  check_figure(name, "efficiency", link.efficiency, kEfficiencyRange);
  check_figure(name, "latency", link.latency, kDelayRange);
}

}  // namespace

void check_cluster(const Cluster& cluster) {
  if (cluster.nodes < 1) refuse("nodes must be at least 1, not {}", cluster.nodes);
  if (cluster.devices_per_node < 1) {
    refuse("devices_per_node must be at least 1, not {}", cluster.devices_per_node);
  }
  if (cluster.nodes > kMaxDevices / cluster.devices_per_node) {
    refuse("{} nodes of {} devices are past the limit of {} devices", cluster.nodes,
           cluster.devices_per_node, kMaxDevices);
  }
  check_device(cluster.device);
  check_link("inside_node", cluster.inside_node);
  check_link("between_nodes", cluster.between_nodes);
  check_figure("host", "memory_bytes", static_cast<double>(cluster.host.memory_bytes),
               kHostMemoryRange);
  check_link("host.link", cluster.host.link);
  const ParameterServers& servers = cluster.parameter_servers;
  check_figure("parameter_servers", "count", static_cast<double>(servers.count), kCountRange);
  if (servers.count == 0) return;
  check_figure("parameter_servers", "memory_bytes", static_cast<double>(servers.memory_bytes),
               kMemoryRange);
  check_link("parameter_servers.link", servers.link);
}

}  // namespace shardplan
