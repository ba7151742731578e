// shardplan reshard.
#include "base/printable.h"
#include "base/text.h"
#include "clients/cli/client.h"
#include "clients/cli/commands.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/request_parts.h"
#include "clients/cli/table.h"
#include "server/wire.h"

namespace shardplan::cli {
namespace {

v1::ShardedTensor sharded_tensor(const ReshardEnd& end) {
  v1::ShardedTensor tensor;
  v1::MatrixSource& matrix = *tensor.mutable_device_matrix();
  if (end.device_matrix) fill(matrix.mutable_sizes(), *end.device_matrix);
  if (end.mesh) matrix.set_mesh(printable(*end.mesh));
  if (end.devices) fill(matrix.mutable_devices(), *end.devices);
  if (end.shape) fill(tensor.mutable_shape()->mutable_lengths(), *end.shape);
  if (end.layout) tensor.set_layout(printable(*end.layout));
  if (end.tensor_map) fill(tensor.mutable_tensor_map()->mutable_entries(), *end.tensor_map);
  return tensor;
}

v1::ReshardRequest reshard_request(const ReshardOptions& options) {
  v1::ReshardRequest request;
  *request.mutable_source() = sharded_tensor(options.source);
  *request.mutable_target() = sharded_tensor(options.target);
  if (options.precision) request.set_precision(printable(*options.precision));
  if (options.rank) request.set_rank(*options.rank);
  if (options.cluster) *request.mutable_cluster() = cluster_source(*options.cluster);
  return request;
}

std::string steps_text(const v1::ReshardResponse& response, bool for_rank) {
  if (response.steps().empty()) return "no steps\n";
  Table table = {{"step", "axes", "from", "to", "shape"}};
  if (for_rank) table[0].insert(table[0].end(), {"slice", "group"});
  for (const v1::ReshardStep& step : response.steps()) {
    Row row = {word_for(step.kind()), fmt::format("{}", fmt::join(step.axes(), ".")),
               step.from_layout(),
               step.to_layout() + (step.to_target_matrix() ? " of the target" : ""),
               bracketed(step.to_shape())};
    if (for_rank) row.insert(row.end(), {bracketed(step.slice_shape()), listed(step.ranks())});
    table.push_back(std::move(row));
  }
  return table_text(table, kFlush);
}

std::string reshard_report(const v1::ReshardResponse& response, bool for_rank) {
  const auto axes = to_vector(response.device_matrix().axes(), [](const v1::Axis& axis) {
    return fmt::format("{}={}", axis.name(), axis.size());
  });
  Table totals = {{"mesh", fmt::format("{}", fmt::join(axes, ","))},
                  {"peak", counted(response.peak_elements(), "element") + " on a device"}};
  if (response.has_seconds()) totals.push_back({"predicted", seconds_text(response.seconds())});
  return steps_text(response, for_rank) + "\n" + table_text(totals);
}

}  // namespace

void run_reshard(const CommonOptions& common, const ReshardOptions& options) {
  const v1::ReshardResponse response = Client(common.server).reshard(reshard_request(options));
  print_warnings(response.warnings());
  print(common.json ? to_json(response) : reshard_report(response, options.rank.has_value()));
}

}  // namespace shardplan::cli
