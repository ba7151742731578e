// The sets of devices that collectives run on.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "device_matrix/layout.h"

namespace shardplan {

// Members are always in the order of the device list.
using Ranks = std::vector<Rank>;

// The devices that differ from `rank` only along `axes`.
Ranks group_along(const DeviceMatrix& matrix, Rank rank, AxisSet axes);

// The axes along which devices hold copies under `layout`.
AxisSet replica_axes(const DeviceMatrix& matrix, const Layout& layout);

// The devices that hold the same shard as `rank`: MindSpore's group by tensor map.
Ranks replica_group(const DeviceMatrix& matrix, Rank rank, const Layout& layout);

struct OptimizerGroups {
  Ranks shard;   // together these hold one copy of the state; they gather the weight
  Ranks mirror;  // these hold the same part of it; they sum its gradient
};

// Cuts the replicas of `rank` into runs of `shard_size`, which must divide their number.
// -1, or more than there are, makes one run.
OptimizerGroups optimizer_groups(const Ranks& replicas, Rank rank, int64_t shard_size);

// Depends on the members alone, so every process gives a group the same name.
std::string group_name(const Ranks& ranks);

struct Group {
  std::string name;
  AxisSet axes;
  Ranks ranks;
  bool operator==(const Group&) const = default;
};

// Every group along each of the sets, once, in one order for all devices to create them in.
std::vector<Group> all_groups(const DeviceMatrix& matrix, std::span<const AxisSet> axis_sets);

}  // namespace shardplan
