#include "device_matrix/groups.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/hash.h"

namespace shardplan {
namespace {

// The positions reached from `start` by moving forward along `axes`, rising.
std::vector<int64_t> positions_along(const DeviceMatrix& matrix, AxisSet axes, int64_t start) {
  std::vector<int64_t> positions = {start};
  positions.reserve(group_size(matrix, axes));
  int64_t stride = 1;
  for (AxisId axis = count(matrix.axes) - 1; axis >= 0; --axis) {
    const int64_t size = matrix.axes[axis].size;
    const size_t inner = positions.size();
    for (int64_t index = 1; axes.contains(axis) && index < size; ++index) {
      for (size_t i = 0; i < inner; ++i) positions.push_back(positions[i] + (index * stride));
    }
    stride *= size;
  }
  return positions;
}

Ranks ranks_along(const DeviceMatrix& matrix, AxisSet axes, int64_t start) {
  const std::vector<int64_t> positions = positions_along(matrix, axes, start);
  Ranks ranks(positions.size());
  std::ranges::transform(positions, ranks.begin(),
                         [&](int64_t position) { return rank_at(matrix, position); });
  return ranks;
}

AxisSet without_unit_axes(const DeviceMatrix& matrix, AxisSet axes) {
  AxisSet kept;
  for (const AxisId axis : axes) {
    if (matrix.axes[axis].size > 1) kept.insert(axis);
  }
  return kept;
}

}  // namespace

Ranks group_along(const DeviceMatrix& matrix, Rank rank, AxisSet axes) {
  int64_t start = position_of(matrix, rank);
  const Coordinates device = coordinates_at(matrix, start);
  for (const AxisId axis : axes) start -= device[axis] * stride_of(matrix, axis);
  return ranks_along(matrix, axes, start);
}

AxisSet replica_axes(const DeviceMatrix& matrix, const Layout& layout) {
  return without_unit_axes(matrix, all_axes(matrix) - split_axes(layout) - layout.pending);
}

Ranks replica_group(const DeviceMatrix& matrix, Rank rank, const Layout& layout) {
  return group_along(matrix, rank, replica_axes(matrix, layout));
}

OptimizerGroups optimizer_groups(const Ranks& replicas, Rank rank, int64_t shard_size) {
  const int64_t copies = count(replicas);
  if (shard_size == -1 || shard_size > copies) shard_size = copies;
  if (shard_size < 1 || copies % shard_size != 0) {
    refuse("optimizer_shard_size: {} does not divide the {} replicas; give -1 or one of {}",
           shard_size, copies, fmt::join(divisors(copies), ", "));
  }
  const int64_t place = std::ranges::find(replicas, rank) - replicas.begin();
  if (place == copies) refuse("rank: {} is not one of the {} replicas", rank, copies);
  const auto run = replicas.begin() + (place - (place % shard_size));
  OptimizerGroups groups = {.shard = Ranks(run, run + shard_size)};
  for (int64_t other = place % shard_size; other < copies; other += shard_size) {
    groups.mirror.push_back(replicas[other]);
  }
  return groups;
}

std::string group_name(const Ranks& ranks) {
  uint64_t hash = 0;
  for (const Rank rank : ranks) hash = mix(hash, rank);
  return fmt::format("{}-{:016x}", ranks.size(), hash);
}

std::vector<Group> all_groups(const DeviceMatrix& matrix, std::span<const AxisSet> axis_sets) {
  std::set<AxisSet> distinct;
  for (const AxisSet axes : axis_sets) distinct.insert(without_unit_axes(matrix, axes));
  std::vector<Group> groups;
  for (const AxisSet axes : distinct) {
    for (const int64_t start : positions_along(matrix, all_axes(matrix) - axes, 0)) {
      Ranks ranks = ranks_along(matrix, axes, start);
      groups.push_back({group_name(ranks), axes, std::move(ranks)});
    }
  }
  return groups;
}

}  // namespace shardplan
