#include "planner/cost/collectives.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace shardplan {
namespace {

// The shares of a collective's bytes that the busiest device sends over each kind of link.
struct Shares {
  double inside = 0;
  double between = 0;
};

// The devices of a node share the load on its network cards: a ring has one channel for each.
Shares shares_of(Spread spread, StepKind kind) {
  const int64_t devices = spread.per_node * spread.nodes;
  const double all = sent_share(kind, devices);
  if (spread.nodes == 1) return {.inside = all};
  const auto per_node = static_cast<double>(spread.per_node);
  switch (kind) {
    case StepKind::kAllReduce:  // inside the nodes, then one part per device between them
      return {sent_share(kind, spread.per_node), sent_share(kind, spread.nodes) / per_node};
    case StepKind::kAllToAll:
      return {all - sent_share(kind, spread.nodes), sent_share(kind, spread.nodes)};
    case StepKind::kPermute:
      return {.between = all};
    default:
      return {spread.per_node > 1 ? all : 0, all / per_node};
  }
}

double achieved(const Link& link) { return link.bandwidth * link.efficiency; }

}  // namespace

Spread spread_of(const DeviceMatrix& matrix, AxisSet axes, const Cluster& cluster) {
  // Tiles the device list with the largest block of minor axes that divides a node. No tile
  // straddles two nodes, so what a group has in one tile it has together on a node.
  int64_t per_node = 1;
  int64_t tiles_per_node = cluster.devices_per_node;
  for (AxisId axis = count(matrix.axes) - 1; axis >= 0; --axis) {
    const int64_t in_tile = std::gcd(matrix.axes[axis].size, tiles_per_node);
    if (axes.contains(axis)) per_node *= in_tile;
    if (in_tile < matrix.axes[axis].size) break;
    tiles_per_node /= in_tile;
  }
  return {per_node, group_size(matrix, axes) / per_node};
}

double latency_seconds(const Cluster& cluster, Spread spread, StepKind kind) {
  const auto hops = [&](int64_t inside, int64_t between) {
    return cluster.device.launch_seconds +
           (static_cast<double>(inside) * cluster.inside_node.latency) +
           (static_cast<double>(between) * cluster.between_nodes.latency);
  };
  const auto tree_depth =
      static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(spread.nodes - 1)));
  switch (kind) {
    case StepKind::kAllReduce:  // a chain inside each node and a tree over the nodes, up and down
      return hops(2 * (spread.per_node - 1), 2 * tree_depth);
    case StepKind::kAllGather:
    case StepKind::kReduceScatter:  // a ring
      return hops((spread.per_node - 1) * spread.nodes, spread.nodes - 1);
    case StepKind::kAllToAll:
    case StepKind::kPermute:
      return spread.nodes > 1 ? hops(0, 1) : hops(1, 0);
    case StepKind::kSlice:
    case StepKind::kMask:
      break;
  }
  return 0;
}

double transfer_seconds(const Cluster& cluster, Spread spread, StepKind kind, int64_t bytes) {
  const Shares shares = shares_of(spread, kind);
  return static_cast<double>(bytes) * std::max(shares.inside / achieved(cluster.inside_node),
                                               shares.between / achieved(cluster.between_nodes));
}

}  // namespace shardplan
