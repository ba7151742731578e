#include "planner/placement/tables/menu.h"

#include <map>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/text.h"
#include "planner/placement/tables/placement.h"

namespace shardplan::tables {
namespace {

constexpr int64_t kColumnStep = 4;  // FBGEMM's kernels read four columns at a time

std::vector<int64_t> row_shard_counts(const Cluster& cluster, const Table& table) {
  if (table.shards) {
    const bool is_block = is_rank_block(cluster, *table.shards);
    return is_block ? std::vector{*table.shards} : std::vector<int64_t>();
  }
  std::vector<int64_t> counts = {device_count(cluster)};
  if (cluster.nodes > 1 && cluster.devices_per_node > 1 && !table.sequence) {
    counts.push_back(cluster.devices_per_node);
  }
  return counts;
}

std::vector<int64_t> column_shard_counts(const Cluster& cluster, const Table& table) {
  std::vector<int64_t> counts;
  for (const int64_t shards : divisors(table.dim)) {
    const bool suits_kernels = shards > 1 && (table.dim / shards) % kColumnStep == 0;
    const bool is_wanted = table.shards ? shards == *table.shards : suits_kernels;
    if (is_wanted && shards <= device_count(cluster)) counts.push_back(shards);
  }
  if (counts.empty()) counts.push_back(1);
  return counts;
}

std::vector<Cut> cuts_of(const Cluster& cluster, const Table& table) {
  std::vector<Cut> cuts;
  const auto offer = [&](Sharding sharding, Tier tier, int64_t shards) {
    const Cut cut{sharding, tier, static_cast<int>(shards)};
    const bool is_just_whole = shards == 1 && sharding != Sharding::kWhole && tier != Tier::kServer;
    if (keeps_pins(table, cut) && (!is_just_whole || table.sharding)) cuts.push_back(cut);
  };
  for (const Tier tier : {Tier::kDevice, Tier::kHost}) {
    offer(Sharding::kWhole, tier, 1);
    for (const int64_t shards : column_shard_counts(cluster, table)) {
      offer(Sharding::kColumnWise, tier, shards);
    }
    for (const int64_t shards : row_shard_counts(cluster, table)) {
      offer(Sharding::kRowWise, tier, shards);
    }
  }
  offer(Sharding::kReplicated, Tier::kDevice, device_count(cluster));
  const int64_t servers = cluster.parameter_servers.count;
  if (servers > 0) offer(Sharding::kRowWise, Tier::kServer, servers);
  return cuts;
}

std::string why_no_cut(const Cluster& cluster, const Table& table) {
  const int64_t servers = cluster.parameter_servers.count;
  if (table.tier == Tier::kServer) {
    if (servers == 0) return "the cluster has no parameter servers";
    return fmt::format("on parameter servers a table is row-wise over all {}", servers);
  }
  if (table.sharding == Sharding::kReplicated) {
    return fmt::format("replicas are in the device memory of all {} ranks", device_count(cluster));
  }
  if (table.sharding == Sharding::kWhole) return "a whole table has one shard";
  return fmt::format(
      "of at most {} shards, column-wise ones must divide the {} columns, and row-wise ones must "
      "divide the ranks into whole nodes or equal parts of a node",
      device_count(cluster), table.dim);
}

Option option_of(const Problem& problem, const Table& table, Cut cut) {
  const ShardCost cost = shard_cost(problem, table, cut, shard_rows(table, cut));
  const double stored = cost.weight_bytes + cost.optimizer_bytes;
  Option option{.cut = cut,
                .lookup_seconds = cost.lookup_seconds,
                .exchange_seconds = cost.exchange_seconds,
                .device_bytes = cost.buffer_bytes + (cut.tier == Tier::kDevice ? stored : 0),
                .host_bytes = cut.tier == Tier::kHost ? stored : 0,
                .server_bytes = cut.tier == Tier::kServer ? stored : 0};
  if (cut.sharding == Sharding::kColumnWise) {
    option.pieces = cut.shards;
  } else {
    option.span =
        cut.tier == Tier::kServer ? static_cast<int>(device_count(problem.cluster)) : cut.shards;
  }
  return option;
}

}  // namespace

Menu menu_of(const Problem& problem) {
  const Cluster& cluster = problem.cluster;
  Menu menu{.ranks = static_cast<int>(device_count(cluster)),
            .ranks_per_node = static_cast<int>(cluster.devices_per_node),
            .servers = static_cast<int>(cluster.parameter_servers.count),
            .room = {static_cast<double>(problem.memory_limit) - own_batch_bytes(problem),
                     static_cast<double>(cluster.host.memory_bytes),
                     static_cast<double>(cluster.parameter_servers.memory_bytes)}};
  std::map<Route, int> routes;
  for (const Table& table : problem.tables) {
    std::vector<Option>& options = menu.options.emplace_back();
    for (const Cut cut : cuts_of(cluster, table)) {
      const auto [route, is_new] = routes.emplace(route_of(table, cut), count(routes));
      if (is_new) menu.latencies.push_back(route_latency(cluster, route->first));
      options.emplace_back(option_of(problem, table, cut)).route = route->second;
    }
    if (options.empty()) {
      refuse("table {} cannot be as it is pinned: {}", in_quotes(table.name),
             why_no_cut(cluster, table));
    }
  }
  return menu;
}

}  // namespace shardplan::tables
