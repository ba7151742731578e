#include "server/job_messages.h"

#include "base/text.h"
#include "server/enums.h"
#include "server/wire.h"

namespace shardplan {
namespace {

v1::Link write_link(const Link& link) {
  v1::Link message;
  message.set_bandwidth(link.bandwidth);
  message.set_efficiency(link.efficiency);
  message.set_latency(link.latency);
  return message;
}

Link read_link(const v1::Link& message) {
  return {.bandwidth = message.bandwidth(),
          .efficiency = message.efficiency(),
          .latency = message.latency()};
}

v1::Device write_device(const Device& device) {
  v1::Device message;
  message.set_name(device.name);
  message.set_peak_flops(device.peak_flops);
  message.set_peak_float32_flops(device.peak_float32_flops);
  message.set_matmul_efficiency(device.matmul_efficiency);
  message.set_attention_efficiency(device.attention_efficiency);
  message.set_memory_bytes(device.memory_bytes);
  message.set_memory_bandwidth(device.memory_bandwidth);
  message.set_memory_efficiency(device.memory_efficiency);
  message.set_launch_seconds(device.launch_seconds);
  message.set_vendor_attention_efficiency(device.vendor_attention_efficiency);
  message.set_cores(device.cores);
  message.set_tile(device.tile);
  message.set_issue_seconds(device.issue_seconds);
  return message;
}

Device read_device(const v1::Device& message) {
  return {.name = message.name(),
          .peak_flops = message.peak_flops(),
          .peak_float32_flops = message.peak_float32_flops(),
          .matmul_efficiency = message.matmul_efficiency(),
          .attention_efficiency = message.attention_efficiency(),
          .memory_bytes = message.memory_bytes(),
          .memory_bandwidth = message.memory_bandwidth(),
          .memory_efficiency = message.memory_efficiency(),
          .launch_seconds = message.launch_seconds(),
          .vendor_attention_efficiency = message.vendor_attention_efficiency(),
          .cores = message.cores(),
          .tile = message.tile(),
          .issue_seconds = message.issue_seconds()};
}

}  // namespace

v1::Cluster to_message(const Cluster& cluster) {
  v1::Cluster message;
  *message.mutable_device() = write_device(cluster.device);
  message.set_nodes(cluster.nodes);
  message.set_devices_per_node(cluster.devices_per_node);
  *message.mutable_inside_node() = write_link(cluster.inside_node);
  *message.mutable_between_nodes() = write_link(cluster.between_nodes);
  message.mutable_host()->set_memory_bytes(cluster.host.memory_bytes);
  *message.mutable_host()->mutable_link() = write_link(cluster.host.link);
  if (const ParameterServers& servers = cluster.parameter_servers; servers.count > 0) {
    v1::ParameterServers& written = *message.mutable_parameter_servers();
    written.set_count(servers.count);
    written.set_memory_bytes(servers.memory_bytes);
    *written.mutable_link() = write_link(servers.link);
  }
  return message;
}

Cluster from_message(const v1::Cluster& message) {
  Cluster cluster{.device = read_device(message.device()),
                  .nodes = message.nodes(),
                  .devices_per_node = message.devices_per_node(),
                  .inside_node = read_link(message.inside_node()),
                  .between_nodes = read_link(message.between_nodes())};
  if (message.has_host()) {
    cluster.host.memory_bytes = message.host().memory_bytes();
    if (message.host().has_link()) cluster.host.link = read_link(message.host().link());
  }
  if (const v1::ParameterServers& servers = message.parameter_servers(); servers.count() != 0) {
    cluster.parameter_servers = {
        servers.count(), servers.memory_bytes(),
        servers.has_link() ? read_link(servers.link()) : cluster.between_nodes};
  }
  check_cluster(cluster);
  return cluster;
}

v1::Job to_message(const Job& job) {
  v1::Job message;
  message.set_global_batch(job.global_batch);
  message.set_runtime(to_wire(kRuntimes, job.runtime));
  message.set_optimizer(to_wire(kOptimizers, job.optimizer));
  message.set_attention(to_wire(kAttentionKernels, job.attention));
  if (job.precision) message.set_precision(std::string(dtype_name(*job.precision)));
  if (job.memory_limit_bytes) message.set_memory_limit_bytes(*job.memory_limit_bytes);
  message.set_headroom(job.headroom);
  return message;
}

Job from_message(const v1::Job& message, const Cluster& cluster) {
  Job job{.cluster = cluster, .global_batch = message.global_batch()};
  if (message.runtime() != v1::RUNTIME_UNSPECIFIED) {
    job.runtime = from_wire(kRuntimes, message.runtime(), "runtime");
  }
  if (message.optimizer() != v1::OPTIMIZER_UNSPECIFIED) {
    job.optimizer = from_wire(kOptimizers, message.optimizer(), "optimizer");
  }
  if (message.attention() != v1::ATTENTION_KERNEL_UNSPECIFIED) {
    job.attention = from_wire(kAttentionKernels, message.attention(), "attention");
  }
  if (!message.precision().empty()) job.precision = parse_precision(message.precision());
  if (message.has_memory_limit_bytes()) job.memory_limit_bytes = message.memory_limit_bytes();
  if (message.has_headroom()) job.headroom = message.headroom();
  check_job(job);
  return job;
}

v1::LayoutPin to_message(const LayoutPin& pin) {
  v1::LayoutPin message;
  message.set_glob(pin.glob);
  message.set_layout(pin.layout);
  return message;
}

v1::Pins to_message(const Pins& pins) {
  v1::Pins message;
  if (pins.dp) message.set_dp(*pins.dp);
  if (pins.tp) message.set_tp(*pins.tp);
  if (pins.cp) message.set_cp(*pins.cp);
  if (pins.ep) message.set_ep(*pins.ep);
  if (pins.pp) message.set_pp(*pins.pp);
  if (pins.virtual_stages) message.set_virtual_stages(*pins.virtual_stages);
  if (pins.micro_batch) message.set_micro_batch(*pins.micro_batch);
  if (pins.shard_degree) message.set_shard_degree(*pins.shard_degree);
  if (pins.zero) message.set_zero(*pins.zero);
  if (pins.sequence_parallel) message.set_sequence_parallel(*pins.sequence_parallel);
  if (pins.recompute) message.set_recompute(to_wire(kRecomputes, *pins.recompute));
  for (const LayoutPin& pin : pins.layouts) *message.add_layouts() = to_message(pin);
  if (pins.target) message.set_target(to_wire(kTargets, *pins.target));
  return message;
}

Pins from_message(const v1::Pins& message) {
  Pins pins;
  if (message.has_dp()) pins.dp = message.dp();
  if (message.has_tp()) pins.tp = message.tp();
  if (message.has_cp()) pins.cp = message.cp();
  if (message.has_ep()) pins.ep = message.ep();
  if (message.has_pp()) pins.pp = message.pp();
  if (message.has_virtual_stages()) pins.virtual_stages = message.virtual_stages();
  if (message.has_micro_batch()) pins.micro_batch = message.micro_batch();
  if (message.has_shard_degree()) pins.shard_degree = message.shard_degree();
  if (message.has_zero()) pins.zero = message.zero();
  if (message.has_sequence_parallel()) pins.sequence_parallel = message.sequence_parallel();
  if (message.recompute() != v1::RECOMPUTE_UNSPECIFIED) {
    pins.recompute = from_wire(kRecomputes, message.recompute(), "recompute");
  }
  for (const v1::LayoutPin& pin : message.layouts()) {
    pins.layouts.push_back({.glob = pin.glob(), .layout = pin.layout()});
  }
  if (message.target() != v1::TARGET_UNSPECIFIED) {
    pins.target = from_wire(kTargets, message.target(), "target");
  }
  return pins;
}

DType parse_precision(std::string_view name) {
  constexpr std::array kPrecisions = {
      std::pair("bf16", DType::kBFloat16), std::pair("fp16", DType::kFloat16),
      std::pair("fp32", DType::kFloat32), std::pair("fp64", DType::kFloat64)};
  const std::string word = lower_case(name);
  std::vector<std::string> known;
  known.reserve(2 * kPrecisions.size());
  for (const auto& [brief, dtype] : kPrecisions) {
    if (word == brief || word == dtype_name(dtype)) return dtype;
    known.emplace_back(brief);
    known.emplace_back(dtype_name(dtype));
  }
  refuse("precision (--precision) cannot be {}; {}", in_quotes(name), suggestion(name, known));
}

}  // namespace shardplan
