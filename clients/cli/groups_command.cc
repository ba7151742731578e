// shardplan groups.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/printable.h"
#include "clients/cli/client.h"
#include "clients/cli/commands.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/table.h"
#include "server/wire.h"

namespace shardplan::cli {
namespace {

v1::GroupsRequest groups_request(const GroupsOptions& options) {
  v1::GroupsRequest request;
  v1::MatrixSource& matrix = *request.mutable_device_matrix();
  if (options.device_matrix) fill(matrix.mutable_sizes(), *options.device_matrix);
  if (options.mesh) matrix.set_mesh(printable(*options.mesh));
  if (options.devices) fill(matrix.mutable_devices(), *options.devices);
  if (options.rank) request.set_rank(*options.rank);

  v1::GroupQuery& query = *request.mutable_query();
  if (options.along) query.set_along(printable(*options.along));
  if (options.tensor_map) fill(query.mutable_tensor_map()->mutable_entries(), *options.tensor_map);
  if (options.layout) query.set_layout(printable(*options.layout));
  if (options.shape) fill(query.mutable_shape(), *options.shape);
  if (options.optimizer_shard_size) query.set_optimizer_shard_size(*options.optimizer_shard_size);
  return request;
}

// As Python would index it: "[0:64, 8:16]". A dimension in several pieces is "2:4+6:8".
template <typename Holder>
std::string slice_text(const Holder& holder) {
  std::vector<std::string> dims(holder.slice_shape_size());
  for (const v1::Piece& piece : holder.slice_pieces()) {
    std::string& dim = dims.at(piece.dim());
    dim += fmt::format("{}{}:{}", dim.empty() ? "" : "+", piece.begin(), piece.end());
  }
  for (int dim = 0; dim < holder.slice_shape_size(); ++dim) {
    const int64_t begin = holder.slice_offsets().at(dim);
    if (dims[dim].empty()) dims[dim] = fmt::format("{}:{}", begin, begin + holder.slice_shape(dim));
  }
  return bracketed(dims);
}

std::string fully_split_text(const v1::GroupsResponse& response) {
  return response.fully_split() ? "yes" : "no";
}

std::string one_rank_report(const v1::GroupsResponse& response, const GroupsOptions& options) {
  Table table = {{"group", listed(response.ranks())}, {"name", response.name()}};
  if (!options.along) table.push_back({"fully split", fully_split_text(response)});
  if (options.optimizer_shard_size) {
    table.push_back({"shard group", listed(response.shard_group())});
    table.push_back({"mirror group", listed(response.mirror_group())});
  }
  if (!response.slice_shape().empty()) {
    table.push_back({"slice", slice_text(response)});
    table.push_back({"slice shape", listed(response.slice_shape())});
  }
  return table_text(table);
}

std::string members_report(const v1::GroupsResponse& response, const GroupsOptions& options) {
  Table table = {{"rank", "group"}};
  if (options.optimizer_shard_size) table[0].insert(table[0].end(), {"shard", "mirror"});
  if (options.shape) table[0].emplace_back("slice");
  for (const v1::Member& member : response.members()) {
    Row row = {std::to_string(member.rank()), fmt::format("#{}", member.group())};
    if (options.optimizer_shard_size) {
      row.push_back(fmt::format("#{}", member.shard_group()));
      row.push_back(fmt::format("#{}", member.mirror_group()));
    }
    if (options.shape) row.push_back(slice_text(member));
    table.push_back(std::move(row));
  }
  return table_text(table);
}

std::string all_ranks_report(const v1::GroupsResponse& response, const GroupsOptions& options) {
  Table table = {{"group", "name", "ranks"}};
  for (const v1::Group& group : response.groups()) {
    table.push_back({fmt::format("#{}", table.size() - 1), group.name(), listed(group.ranks())});
  }
  std::string report = table_text(table);
  if (options.shape || options.optimizer_shard_size) {
    report += "\n" + members_report(response, options);
  }
  if (!options.along) report += fmt::format("\nfully split: {}\n", fully_split_text(response));
  return report;
}

}  // namespace

void run_groups(const CommonOptions& common, const GroupsOptions& options) {
  const v1::GroupsResponse response = Client(common.server).groups(groups_request(options));
  const auto report = options.rank ? one_rank_report : all_ranks_report;
  print(common.json ? to_json(response) : report(response, options));
}

}  // namespace shardplan::cli
