#include "clients/cli/partition_command.h"

#include <algorithm>

#include "base/text.h"
#include "clients/cli/client.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/request_parts.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

constexpr int kMostPartsShown = 16;

v1::PartitionRequest partition_request(const PartitionOptions& options) {
  v1::PartitionRequest request;
  request.set_parts(options.parts.value_or(0));
  if (options.format) request.set_format(parse_choice<v1::EdgeFormat>(*options.format, "--format"));
  if (options.undirected) request.set_direction(v1::EDGE_DIRECTION_UNDIRECTED);
  if (options.reversed) request.set_direction(v1::EDGE_DIRECTION_REVERSED);
  if (options.imbalance) request.set_imbalance(*options.imbalance);
  request.set_contiguous(options.contiguous);
  if (options.effort) request.set_effort(*options.effort);
  request.set_seed(options.seed.value_or(0));
  request.set_threads(options.threads.value_or(0));
  if (options.cluster) *request.mutable_cluster() = cluster_source(*options.cluster);
  if (options.inter_node_gbps) {
    request.mutable_cluster()->set_inter_node_gbps(*options.inter_node_gbps);
  }
  if (options.value_bytes) request.set_value_bytes(*options.value_bytes);
  check_outputs({{"-o", options.output}},
                {{"GRAPH", options.file}, {"--cluster", options.cluster}});
  *request.mutable_file() = file_at(options.file);
  return request;
}

template <typename Lists>
std::string values_in(const Lists& lists) {
  int64_t values = 0;
  for (const auto& list : lists) values += list.vertices_size();
  return std::to_string(values);
}

std::string graph_parts_table(const v1::PartitionResponse& response, bool are_ranges) {
  Table table = {{"Part", are_ranges ? "Ids" : "", "Vertices", "In-edges", "Sends", "Receives"}};
  for (int index = 0; index < std::min(response.parts_size(), kMostPartsShown); ++index) {
    const v1::GraphPart& part = response.parts(index);
    const auto& ids = part.vertices();
    table.push_back(
        {std::to_string(index),
         are_ranges && !ids.empty() ? fmt::format("{} to {}", ids[0], *ids.rbegin()) : "",
         std::to_string(ids.size()), std::to_string(part.in_edges()), values_in(part.sends()),
         values_in(part.receives())});
  }
  const int more = response.parts_size() - kMostPartsShown;
  return table_text(table, kIndented) + (more > 0 ? fmt::format("  and {} more\n", more) : "");
}

std::string partition_report(const v1::PartitionResponse& response, bool are_ranges) {
  Table summary = {
      {"Graph",
       fmt::format("{} and {}, from {}", counted(response.vertex_count(), "vertex", "vertices"),
                   counted(response.edge_count(), "directed edge"),
                   response.format() == v1::EDGE_FORMAT_METIS ? "a METIS file" : "an edge list")},
      {"Volume", counted(response.volume(), "value") + " sent in each exchange"},
      {"Balance", fmt::format("the largest part has {} more in-edges than the mean{}",
                              percent_text(response.imbalance()),
                              response.balanced() ? "" : ", which is past the bound")}};
  if (response.has_exchange()) {
    const v1::PartitionResponse::Exchange& exchange = response.exchange();
    summary.push_back({"Exchange", fmt::format("{} at {} a value; {} between nodes",
                                               seconds_text(exchange.seconds()),
                                               counted(exchange.value_bytes(), "byte"),
                                               counted(exchange.volume_between_nodes(), "value"))});
  }
  return table_text(summary) + "\n" + graph_parts_table(response, are_ranges) +
         "\n--json gives the lists, and -o FILE each vertex's part.\n";
}

std::string owners_csv(const v1::PartitionResponse& response) {
  std::vector<std::pair<uint64_t, int>> owners;
  owners.reserve(response.vertex_count());
  for (int part = 0; part < response.parts_size(); ++part) {
    for (const uint64_t vertex : response.parts(part).vertices()) owners.emplace_back(vertex, part);
  }
  std::ranges::sort(owners);
  std::string text = "vertex,part\n";
  for (const auto& [vertex, part] : owners) text += fmt::format("{},{}\n", vertex, part);
  return text;
}

}  // namespace

void run_partition(const CommonOptions& common, const PartitionOptions& options) {
  const v1::PartitionRequest request = partition_request(options);
  const v1::PartitionResponse response = Client(common.server).partition(request);
  print_warnings(response.warnings());
  if (options.output) write_file(*options.output, owners_csv(response));
  if (options.output == "-") return;
  print(common.json ? to_json(response) : partition_report(response, options.contiguous));
}

}  // namespace shardplan::cli
