#include "server/partitioning.h"

#include <algorithm>

#include "base/cores.h"
#include "base/within.h"
#include "planner/placement/graphs/graph_file.h"
#include "planner/placement/graphs/partition.h"
#include "planner/solver/gzip.h"
#include "server/plan_messages.h"
#include "server/sources.h"
#include "server/wire.h"

namespace shardplan {
namespace {

constexpr size_t kMostEdgeFileBytes = size_t{1} << 30;  // once expanded

constexpr EnumTable<graphs::Format, v1::EdgeFormat, 2> kEdgeFormats = {{
    {graphs::Format::kEdges, v1::EDGE_FORMAT_EDGES},
    {graphs::Format::kMetis, v1::EDGE_FORMAT_METIS},
}};

constexpr EnumTable<graphs::Direction, v1::EdgeDirection, 3> kEdgeDirections = {{
    {graphs::Direction::kAsGiven, v1::EDGE_DIRECTION_UNSPECIFIED},
    {graphs::Direction::kReversed, v1::EDGE_DIRECTION_REVERSED},
    {graphs::Direction::kUndirected, v1::EDGE_DIRECTION_UNDIRECTED},
}};

graphs::PartitionOptions read_partition_options(const v1::PartitionRequest& request,
                                                std::vector<std::string>& warnings,
                                                const std::stop_token& stop) {
  graphs::PartitionOptions options{
      .parts = request.parts(),
      .is_contiguous = request.contiguous(),
      .search = {.seed = request.seed(),
                 .threads = std::min(request.threads(), available_cores()),
                 .stop = stop}};
  if (request.has_imbalance()) options.imbalance = request.imbalance();
  if (request.has_effort()) options.search.effort = request.effort();
  if (request.has_cluster()) options.cluster = read_cluster(request.cluster(), &warnings);
  if (request.has_value_bytes()) {
    if (!request.has_cluster()) refuse("value_bytes (--value-bytes) needs a cluster (--cluster)");
    options.value_bytes = request.value_bytes();
  }
  graphs::check_options(options);
  return options;
}

graphs::GraphFile read_edges(const v1::PartitionRequest& request, const std::stop_token& stop) {
  if (request.has_edges()) {
    const v1::EdgeList& list = request.edges();
    return {.edges = {to_vector(list.sources()), to_vector(list.targets()),
                      to_vector(list.vertices())}};
  }
  std::optional<graphs::Format> format;
  if (request.format() != v1::EDGE_FORMAT_UNSPECIFIED) {
    format = from_wire(kEdgeFormats, request.format(), "format");
  }
  const v1::File& file = request.file();
  if (!solver::is_gzip(file.content())) {
    return graphs::read_graph_file(file.name(), file.content(), format, stop);
  }
  std::string text(solver::gunzip(file.content(), {}, kMostEdgeFileBytes, stop), ' ');
  solver::gunzip(file.content(), text, kMostEdgeFileBytes, stop);
  return graphs::read_graph_file(file.name(), text, format, stop);
}

void write_graph_parts(const graphs::Digraph& graph, const std::vector<graphs::Part>& parts,
                       v1::PartitionResponse& response) {
  const auto write_ids = [&](auto* field, const std::vector<int>& vertices) {
    field->Reserve(static_cast<int>(vertices.size()));
    for (const int vertex : vertices) field->Add(graph.ids[vertex]);
  };
  for (const graphs::Part& part : parts) {
    v1::GraphPart& message = *response.add_parts();
    write_ids(message.mutable_vertices(), part.vertices);
    message.set_in_edges(part.in_edges);
  }
  for (int from = 0; from < std::ssize(parts); ++from) {
    for (const graphs::Send& send : parts[from].sends) {
      v1::GraphPart::Send& sent = *response.mutable_parts(from)->add_sends();
      sent.set_to(send.to);
      write_ids(sent.mutable_vertices(), send.vertices);
      v1::GraphPart::Receive& received = *response.mutable_parts(send.to)->add_receives();
      received.set_peer(from);
      *received.mutable_vertices() = sent.vertices();
    }
  }
}

void write_partition(const graphs::Digraph& graph, const graphs::Partition& partition,
                     int64_t value_bytes, v1::PartitionResponse& response) {
  write_graph_parts(graph, partition.parts, response);
  response.set_volume(partition.volume);
  response.set_vertex_count(graph.vertex_count());
  response.set_edge_count(graph.edge_count());
  response.set_imbalance(partition.imbalance);
  response.set_balanced(partition.is_balanced);
  if (!partition.exchange) return;
  v1::PartitionResponse::Exchange& exchange = *response.mutable_exchange();
  *exchange.mutable_device_matrix() = to_message(partition.exchange->matrix);
  exchange.set_volume_between_nodes(partition.exchange->volume_between_nodes);
  exchange.set_value_bytes(value_bytes);
  exchange.set_seconds(partition.exchange->seconds);
}

}  // namespace

v1::PartitionResponse answer_partition(const v1::PartitionRequest& request,
                                       const std::stop_token& stop) {
  std::vector<std::string> warnings;
  const graphs::PartitionOptions options = read_partition_options(request, warnings, stop);
  if (!request.has_file() && !request.has_edges()) refuse("give a file or edges to partition");
  graphs::Direction direction = from_wire(kEdgeDirections, request.direction(), "direction");
  v1::PartitionResponse response;
  const graphs::Digraph graph = within(label_of(request.file(), "edges"), [&] {
    graphs::GraphFile file = read_edges(request, stop);
    response.set_format(to_wire(kEdgeFormats, file.format));
    warnings.insert(warnings.end(), file.warnings.begin(), file.warnings.end());
    // It lists both directions already.
    if (file.format == graphs::Format::kMetis) direction = graphs::Direction::kAsGiven;
    return graphs::make_digraph(std::move(file.edges), direction, stop);
  });
  const graphs::Partition partition = graphs::partition(graph, options);
  write_partition(graph, partition, options.value_bytes, response);
  warnings.insert(warnings.end(), partition.warnings.begin(), partition.warnings.end());
  fill(response.mutable_warnings(), warnings);
  return response;
}

}  // namespace shardplan
