// The groups of many queries, each listed once, and every device's place in them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "device_matrix/groups.h"

namespace shardplan {

// The axes along which groups run, and the optimizer shard size that cuts them, if any.
using Partition = std::pair<AxisSet, std::optional<int64_t>>;

// A device is number `index` in a shard group of `size`.
struct ShardPlace {
  int64_t index = 0;
  int64_t size = 1;
};

// Indices into GroupTable::groups. All but the first need a shard size.
struct Membership {
  int group = 0;
  int shard_group = 0;
  int mirror_group = 0;
  ShardPlace place;
};

struct GroupTable {
  std::vector<Ranks> groups;                                 // by size, then by ranks
  std::map<Partition, std::vector<Membership>> memberships;  // by position in the device list
};

// Throws BadInput for a shard size that does not divide its groups.
GroupTable group_table(const DeviceMatrix& matrix, const std::set<Partition>& partitions);

}  // namespace shardplan
