#include "clients/cli/size_command.h"

#include "base/errors.h"
#include "base/printable.h"
#include "base/text.h"
#include "clients/cli/client.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/plan_report.h"
#include "clients/cli/planning_request.h"
#include "clients/cli/request_parts.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

constexpr int64_t kUsualDevicesPerNode = 8;

v1::ClusterSource node_source(const SizeOptions& options) {
  if (options.cluster == "-" && options.planning.model == "-") {
    refuse("MODEL and --cluster cannot both be -");
  }
  if (options.cluster) return cluster_source(*options.cluster);
  if (!options.device) refuse("give a device (--device h100), or a cluster (--cluster)");
  if (options.device->find_first_of(":./") != std::string::npos) {
    refuse("--device takes a name such as h100; give {} to --cluster", in_quotes(*options.device));
  }
  const int64_t devices = options.devices_per_node.value_or(kUsualDevicesPerNode);
  if (devices < 1) refuse("--devices-per-node must be at least 1, not {}", devices);
  v1::ClusterSource source;
  source.set_preset(fmt::format("{}:1x{}", printable(*options.device), devices));
  return source;
}

v1::SizeRequest size_request(const SizeOptions& options) {
  const PlanOptions& planning = options.planning;
  v1::SizeRequest request;
  *request.mutable_job() = job_of(planning);
  *request.mutable_pins() = pins_of(planning.pins);
  *request.mutable_cluster() = node_source(options);
  if (planning.inter_node_gbps) {
    request.mutable_cluster()->set_inter_node_gbps(*planning.inter_node_gbps);
  }
  *request.mutable_model() = model_source(planning);
  if (options.nodes) request.mutable_nodes()->Add(options.nodes->begin(), options.nodes->end());
  if (options.max_nodes) request.set_max_nodes(*options.max_nodes);
  request.set_threads(planning.threads.value_or(0));
  return request;
}

// "850", "12.3 k", "4.21 M"
std::string rate_text(double rate) {
  const auto digits = [](double amount) {
    return amount >= 99.95 ? fmt::format("{:.0f}", amount) : fmt::format("{:#.3g}", amount);
  };
  if (rate >= 999'500) return digits(rate / 1e6) + " M";
  return rate >= 999.5 ? digits(rate / 1e3) + " k" : digits(rate);
}

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

std::string sizes_report(const v1::SizeResponse& sizing) {
  const bool has_tokens = sizing.sequence_length() > 0;
  Table table = {{"Nodes", "Devices", "     Step", has_tokens ? " Tokens/s" : "Samples/s",
                  "Scaling", "  MFU", "    Memory", "Degrees"}};
  std::string legend;
  std::string refusals;
  for (const v1::ClusterSize& size : sizing.sizes()) {
    Row row = {fmt::format("{:>5}", size.nodes()), fmt::format("{:>7}", size.devices())};
    if (size.refusal().empty()) {
      const v1::Estimate& estimate = size.estimate();
      const double rate = has_tokens ? size.tokens_per_second() : size.samples_per_second();
      row.insert(row.end(), {fmt::format("{:>9}", seconds_text(estimate.step_seconds())),
                             fmt::format("{:>9}", rate_text(rate)),
                             fmt::format("{:>6.0f}%", 100 * size.scaling()),
                             fmt::format("{:>4.0f}%", 100 * estimate.mfu()),
                             fmt::format("{:>10}", bytes_text(estimate.peak_memory_bytes())),
                             degrees_text(size.degrees()) + (size.classic() ? "" : " *")});
      if (!size.classic()) legend = "* not a classic layout\n";
    } else {
      row.emplace_back("  no plan");
      refusals += fmt::format("On {}, {}\n", counted(size.nodes(), "node"),
                              printable(first_line(size.refusal())));
    }
    table.push_back(std::move(row));
  }
  return table_text(table) + legend + (refusals.empty() ? "" : "\n" + refusals);
}

std::string size_report(const v1::SizeResponse& sizing) {
  const v1::Cluster& cluster = sizing.cluster();
  std::string report =
      table_text({{"Model", model_text(sizing.model(), sizing.parameter_count())},
                  {"Step", batch_text(sizing.global_batch(), sizing.sequence_length())},
                  {"Fits on", fmt::format("{} of {} x {}", counted(sizing.fewest_nodes(), "node"),
                                          cluster.devices_per_node(), cluster.device().name())}},
                 kFlush);
  if (!sizing.shortfall().empty()) {
    report += fmt::format("On fewer, {}\n", printable(first_line(sizing.shortfall())));
  }
  return report + "\n" + sizes_report(sizing) +
         "\nAll figures are predicted. Scaling is throughput per device, against the best here.\n";
}

}  // namespace

void run_size(const CommonOptions& common, const SizeOptions& options) {
  const v1::SizeRequest request = size_request(options);
  const v1::SizeResponse sizing = Client(common.server).size(request);
  print_warnings(sizing.warnings());
  print(common.json ? to_json(sizing) : size_report(sizing));
}

}  // namespace shardplan::cli
