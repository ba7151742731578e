#include "server/group_queries.h"

#include <algorithm>

#include "base/text.h"
#include "base/within.h"
#include "device_matrix/shards.h"
#include "device_matrix/tensor_map.h"
#include "planner/graph/graph.h"
#include "server/group_table.h"
#include "server/sources.h"
#include "server/wire.h"

namespace shardplan {
namespace {

constexpr int64_t kMaxSlicePieces = 4096;

// A checked GroupQuery.
struct Query {
  AxisSet axes;  // along which a group's members differ
  std::optional<Layout> layout;
  std::optional<Shape> shape;
  std::optional<int64_t> shard_size;  // as asked
};

AxisId read_axis(std::string_view text, const DeviceMatrix& matrix) {
  if (const std::optional<AxisId> named = find_axis(matrix, text)) return *named;
  const std::optional<int64_t> place = parse_integer(text);
  if (place && *place >= 0 && *place < count(matrix.axes)) return static_cast<AxisId>(*place);
  refuse("along: {} has no axis {}; give a name, or a place from 0 to {}", to_text(matrix),
         in_quotes(text), count(matrix.axes) - 1);
}

AxisSet read_along(const v1::GroupQuery& message, const DeviceMatrix& matrix) {
  if (!message.shape().empty() || message.has_optimizer_shard_size()) {
    refuse("a shape or an optimizer shard size needs a tensor map or a layout, not along");
  }
  AxisSet axes;
  for (const std::string_view axis : split_text(message.along(), '.')) {
    axes.insert(read_axis(axis, matrix));
  }
  if (axes.empty()) refuse("along names no axis");
  return axes;
}

// Of one device's slice, over all dimensions.
int64_t piece_count(const Layout& layout) {
  int64_t total = 0;
  for (const Cuts& cuts : layout.dims) {
    int64_t pieces = 1;
    for (const Cut& cut : cuts) pieces = checked_multiply(pieces, cut.is_local() ? cut.parts : 1);
    total = checked_add(total, pieces);
  }
  return total;
}

void check_sliceable(const Shape& shape, const Layout& layout, const DeviceMatrix& matrix) {
  if (count(shape) > kMaxTensorDims || std::ranges::min(shape) < 1) {
    refuse("shape must have at most {} lengths, all positive", kMaxTensorDims);
  }
  check_layout(layout, shape, matrix);
  if (piece_count(layout) > kMaxSlicePieces) {
    refuse("the layout cuts a slice into more than {} pieces", kMaxSlicePieces);
  }
}

Query read_query(const v1::GroupQuery& message, const DeviceMatrix& matrix) {
  if (message.has_along()) return {.axes = read_along(message, matrix)};
  if (!message.has_tensor_map() && !message.has_layout()) {
    refuse("give an axis (--along), a tensor map (--tensor-map) or a layout (--layout)");
  }
  const Layout layout =
      message.has_layout()
          ? parse_layout(message.layout(), matrix)
          : layout_from_tensor_map(to_vector(message.tensor_map().entries()), matrix);
  Query query{.axes = replica_axes(matrix, layout), .layout = layout};
  if (!message.shape().empty()) {
    query.shape = to_vector(message.shape());
    check_sliceable(*query.shape, layout, matrix);
  }
  if (message.has_optimizer_shard_size()) query.shard_size = message.optimizer_shard_size();
  return query;
}

bool is_fully_split(const Query& query, const DeviceMatrix& matrix) {
  return query.layout && group_size(matrix, query.axes) == 1;
}

// Fills the slice fields that GroupsResponse and Member share.
template <typename Message>
void write_slice(const Query& query, Coordinates device, ShardPlace shard, Message& message) {
  if (!query.shape || !query.layout) return;
  // The optimizer's split is one more cut of dimension 0, along an axis of its own.
  Layout layout = *query.layout;
  layout.dims[0].push_back({.axis = count(device), .parts = shard.size});
  device.push_back(shard.index);
  for (int dim = 0; dim < count(layout.dims); ++dim) {
    const std::vector<Range> ranges = held_ranges((*query.shape)[dim], layout.dims[dim], device);
    int64_t length = 0;
    for (const Range& range : ranges) {
      length += range.length();
      if (ranges.size() == 1) continue;
      v1::Piece& piece = *message.add_slice_pieces();
      piece.set_dim(dim);
      piece.set_begin(range.begin);
      piece.set_end(range.end);
    }
    message.add_slice_shape(length);
    message.add_slice_offsets(ranges.front().begin);
  }
}

v1::GroupsResponse answer_for_rank(const DeviceMatrix& matrix, const Query& query, Rank rank) {
  v1::GroupsResponse response;
  const Ranks ranks = group_along(matrix, rank, query.axes);
  fill(response.mutable_ranks(), ranks);
  response.set_name(group_name(ranks));
  response.set_fully_split(is_fully_split(query, matrix));
  ShardPlace place;
  if (query.shard_size) {
    const auto [shard, mirror] = optimizer_groups(ranks, rank, *query.shard_size);
    fill(response.mutable_shard_group(), shard);
    response.set_shard_group_name(group_name(shard));
    fill(response.mutable_mirror_group(), mirror);
    response.set_mirror_group_name(group_name(mirror));
    place = {.index = std::ranges::find(shard, rank) - shard.begin(), .size = count(shard)};
  }
  write_slice(query, coordinates_at(matrix, position_of(matrix, rank)), place, response);
  return response;
}

v1::Member write_member(const DeviceMatrix& matrix, const Query& query, int64_t position,
                        const Membership& membership) {
  v1::Member member;
  member.set_rank(rank_at(matrix, position));
  member.set_group(membership.group);
  if (query.shard_size) {
    member.set_shard_group(membership.shard_group);
    member.set_mirror_group(membership.mirror_group);
  }
  write_slice(query, coordinates_at(matrix, position), membership.place, member);
  return member;
}

// In the table and in the message together.
int64_t partition_bytes(const DeviceMatrix& matrix, const Partition& partition) {
  constexpr int64_t kBytesPerRank = 56;
  constexpr int64_t kBytesPerGroup = 350;
  const auto& [axes, shard_size] = partition;
  const int64_t devices = device_count(matrix);
  const int64_t size = group_size(matrix, axes);
  const int64_t plain = (devices * kBytesPerRank) + (devices / size * kBytesPerGroup);
  if (!shard_size) return plain;
  const int64_t shard = *shard_size < 1 ? size : std::min(*shard_size, size);
  const int64_t groups = (devices / shard) + (devices / size * shard);
  return plain + (devices * kBytesPerRank) + (groups * kBytesPerGroup);
}

int64_t member_bytes(const Query& query) {
  constexpr int64_t kBytesPerMember = 130;
  constexpr int64_t kBytesPerPiece = 64;
  const int64_t pieces = query.shape && query.layout ? piece_count(*query.layout) : 0;
  return kBytesPerMember + (pieces * kBytesPerPiece);
}

void check_answer_size(const DeviceMatrix& matrix, const std::vector<Query>& queries,
                       const std::set<Partition>& partitions, int64_t members) {
  int64_t bytes = 0;
  const auto add = [&](int64_t more) {
    bytes += more;
    if (bytes <= kMaxAnswerBytes) return;
    refuse(
        "the answer would be past the limit of {} MiB; ask for one rank, or fewer queries at once",
        kMaxAnswerBytes >> 20);
  };
  for (const Partition& partition : partitions) add(partition_bytes(matrix, partition));
  for (const Query& query : queries) add(members * member_bytes(query));
}

v1::BatchGroupsResponse answer_queries(const DeviceMatrix& matrix,
                                       const std::vector<Query>& queries,
                                       std::optional<Rank> rank) {
  const int64_t first = rank ? position_of(matrix, *rank) : 0;
  const int64_t members = rank ? 1 : device_count(matrix);
  std::set<Partition> partitions;
  for (const Query& query : queries) partitions.emplace(query.axes, query.shard_size);
  check_answer_size(matrix, queries, partitions, members);
  const GroupTable table = group_table(matrix, partitions);

  v1::BatchGroupsResponse response;
  for (const Ranks& ranks : table.groups) {
    v1::Group& group = *response.add_groups();
    group.set_name(group_name(ranks));
    fill(group.mutable_ranks(), ranks);
  }
  for (const Query& query : queries) {
    auto& answer = *response.add_answers();
    answer.set_fully_split(is_fully_split(query, matrix));
    const auto& memberships = table.memberships.at({query.axes, query.shard_size});
    for (int64_t position = first; position < first + members; ++position) {
      *answer.add_members() = write_member(matrix, query, position, memberships[position]);
    }
  }
  return response;
}

}  // namespace

v1::GroupsResponse answer_groups(const v1::GroupsRequest& request) {
  const DeviceMatrix matrix = read_matrix_source(request.device_matrix());
  const Query query = read_query(request.query(), matrix);
  if (request.has_rank()) return answer_for_rank(matrix, query, request.rank());

  v1::BatchGroupsResponse batch = answer_queries(matrix, {query}, std::nullopt);
  v1::GroupsResponse response;
  response.set_fully_split(batch.answers(0).fully_split());
  response.mutable_groups()->Swap(batch.mutable_groups());
  response.mutable_members()->Swap(batch.mutable_answers(0)->mutable_members());
  return response;
}

v1::BatchGroupsResponse answer_batch_groups(const v1::BatchGroupsRequest& request) {
  const DeviceMatrix matrix = read_matrix_source(request.device_matrix());
  std::vector<Query> queries;
  for (const v1::GroupQuery& query : request.queries()) {
    queries.push_back(within(fmt::format("queries[{}]", queries.size()),
                             [&] { return read_query(query, matrix); }));
  }
  return answer_queries(matrix, queries,
                        request.has_rank() ? std::optional(request.rank()) : std::nullopt);
}

}  // namespace shardplan
