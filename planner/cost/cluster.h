// The hardware that a job runs on. Rates are per device and per second; times are in seconds.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shardplan {

struct Device {
  std::string name;
  double peak_flops = 0;            // dense 16-bit matmul, from the data sheet
  double peak_float32_flops = 0;    // the same in float32 (TF32 where the device has it)
  double matmul_efficiency = 0;     // the share of the peak that large matmuls sustain in training
  double attention_efficiency = 0;  // the same for a fused attention kernel
  int64_t memory_bytes = 0;         // as the driver reports it
  double memory_bandwidth = 0;      // bytes, from the data sheet
  double memory_efficiency = 0;     // the share of that which a streaming kernel reaches
  double launch_seconds = 0;        // added to every kernel and every collective
  // Each of the rest may be 0, which leaves its effect out.
  double vendor_attention_efficiency = 0;  // of the vendor's own attention kernel
  int64_t cores = 0;                       // each works on one tile of a matmul's result at a time
  int64_t tile = 0;                        // the rows of such a tile
  double issue_seconds = 0;  // the host's time for an operator or a collective, beside the device
  bool operator==(const Device&) const = default;
};

struct Link {
  double bandwidth = 0;   // bytes, in one direction, from the data sheet
  double efficiency = 0;  // the share of that which a large collective reaches
  double latency = 0;     // of one hop of a collective
  bool operator==(const Link&) const = default;
};

// Only embedding tables are placed in the memory of these two.
struct Host {
  int64_t memory_bytes = int64_t{1} << 40;  // of each node
  Link link = {32e9, 0.8, 5e-6};            // to each of its devices
  bool operator==(const Host&) const = default;
};

struct ParameterServers {
  int64_t count = 0;
  int64_t memory_bytes = 0;  // of each
  Link link;                 // of each, to the nodes
  bool operator==(const ParameterServers&) const = default;
};

// Ranks fill one node before the next.
struct Cluster {
  Device device;
  int64_t nodes = 1;
  int64_t devices_per_node = 1;
  Link inside_node;
  Link between_nodes;
  Host host;
  ParameterServers parameter_servers;
  bool operator==(const Cluster&) const = default;
};

inline int64_t device_count(const Cluster& cluster) {
  return cluster.nodes * cluster.devices_per_node;
}

// Throws BadInput, naming the field, unless every figure is finite and physically sensible and
// the device count is within kMaxDevices.
void check_cluster(const Cluster& cluster);

std::vector<std::string> preset_names();

// Reads and checks "h100:2x8".
Cluster parse_cluster_preset(std::string_view text);

// Reads and checks the JSON that docs/clusters.md describes. A warning names any keys that it
// ignores.
Cluster parse_cluster_file(std::string_view json, std::vector<std::string>* warnings = nullptr);

}  // namespace shardplan
