#include "planner/placement/tables/placement.h"

#include <algorithm>
#include <map>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/text.h"
#include "base/within.h"

namespace shardplan::tables {
namespace {

bool is_aligned_run(const Ranks& owners) {
  const auto breaks = [](Rank left, Rank right) { return right != left + 1; };
  return owners.front() % count(owners) == 0 &&
         std::ranges::adjacent_find(owners, breaks) == owners.end();
}

void check_choice(const Cluster& cluster, const Table& table, const Choice& choice) {
  const bool on_servers = choice.tier == Tier::kServer;
  const int64_t most = on_servers ? cluster.parameter_servers.count : device_count(cluster);
  const int shards = count(choice.owners);
  if (shards == 0) refuse("it has no owners");
  for (const Rank owner : choice.owners) {
    if (owner < 0 || owner >= most) refuse("owner {} is not one of the cluster's {}", owner, most);
  }
  const bool on_all = shards == most && is_aligned_run(choice.owners);
  if (on_servers && (choice.sharding != Sharding::kRowWise || !on_all)) {
    refuse("on parameter servers a table is row-wise over all of them, in order");
  }
  if (choice.sharding == Sharding::kReplicated && (choice.tier != Tier::kDevice || !on_all)) {
    refuse("a replicated table is in the device memory of every rank, in order");
  }
  if (choice.sharding == Sharding::kWhole && shards != 1) {
    refuse("a whole table has one owner, not {}", shards);
  }
  if (choice.sharding == Sharding::kColumnWise && table.dim % shards != 0) {
    refuse("{} columns do not divide among {} owners", table.dim, shards);
  }
  if (choice.sharding == Sharding::kRowWise && !on_all &&
      (!is_rank_block(cluster, shards) || !is_aligned_run(choice.owners))) {
    refuse("the owners of rows are consecutive ranks: whole nodes, or an equal part of one");
  }
}

std::map<Route, std::vector<int>> tables_by_route(const Problem& problem,
                                                  const Placement& placement) {
  std::map<Route, std::vector<int>> routes;
  for (int table = 0; table < count(placement); ++table) {
    routes[route_of(problem.tables[table], cut_of(placement[table]))].push_back(table);
  }
  return routes;
}

void charge_table(const Problem& problem, const Table& table, const Choice& choice, Price& price) {
  const Cut cut = cut_of(choice);
  for (const Shard& shard : shards_of(table, choice)) {
    const ShardCost cost = shard_cost(problem, table, cut, shard.row_end - shard.row_begin);
    if (cut.tier == Tier::kServer) {
      price.server_bytes[shard.owner] += cost.weight_bytes + cost.optimizer_bytes;
      continue;
    }
    RankLoad& load = price.ranks[shard.owner];
    load.lookup_seconds += cost.lookup_seconds;
    load.exchange_seconds += cost.exchange_seconds;
    load.buffer_bytes += cost.buffer_bytes;
    if (cut.tier == Tier::kHost) {
      load.host_bytes += cost.weight_bytes + cost.optimizer_bytes;
    } else {
      load.weight_bytes += cost.weight_bytes;
      load.optimizer_bytes += cost.optimizer_bytes;
    }
  }
  if (cut.tier != Tier::kServer) return;
  const ShardCost busiest = shard_cost(problem, table, cut, shard_rows(table, cut));
  for (RankLoad& load : price.ranks) {
    load.exchange_seconds += busiest.exchange_seconds;
    load.buffer_bytes += busiest.buffer_bytes;
  }
}

Excess excess_of(const Problem& problem, const Price& price) {
  const Cluster& cluster = problem.cluster;
  const auto note = [](double& excess, double bytes, int64_t limit) {
    excess = std::max(excess, bytes - static_cast<double>(limit));
  };
  Excess excess;
  std::vector<double> hosts(cluster.nodes);
  for (int rank = 0; rank < count(price.ranks); ++rank) {
    note(excess.device, price.ranks[rank].device_bytes(), problem.memory_limit);
    hosts[rank / cluster.devices_per_node] += price.ranks[rank].host_bytes;
  }
  for (const double bytes : hosts) note(excess.host, bytes, cluster.host.memory_bytes);
  for (const double bytes : price.server_bytes) {
    note(excess.server, bytes, cluster.parameter_servers.memory_bytes);
  }
  return excess;
}

std::vector<Group> groups_in_scope(const Cluster& cluster, int block, Scope scope) {
  const DeviceMatrix matrix{.axes = {{"block", device_count(cluster) / block}, {"member", block}}};
  AxisSet axes;
  if (scope != Scope::kInBlock) axes.insert(0);
  if (scope != Scope::kAcrossBlocks) axes.insert(1);
  return all_groups(matrix, std::span(&axes, 1));
}

}  // namespace

Cut cut_of(const Choice& choice) { return {choice.sharding, choice.tier, count(choice.owners)}; }

void check_placement(const Problem& problem, const Placement& placement) {
  if (placement.size() != problem.tables.size()) {
    refuse("{} of {} tables are placed", placement.size(), problem.tables.size());
  }
  for (int index = 0; index < count(placement); ++index) {
    const Table& table = problem.tables[index];
    within("table " + in_quotes(table.name),
           [&] { check_choice(problem.cluster, table, placement[index]); });
  }
}

bool keeps_pins(const Table& table, Cut cut) {
  return table.sharding.value_or(cut.sharding) == cut.sharding &&
         table.tier.value_or(cut.tier) == cut.tier &&
         table.shards.value_or(cut.shards) == cut.shards;
}

std::vector<Shard> shards_of(const Table& table, const Choice& choice) {
  const int64_t rows = shard_rows(table, cut_of(choice));
  const int64_t columns = shard_columns(table, cut_of(choice));
  std::vector<Shard> shards;
  shards.reserve(choice.owners.size());
  for (int index = 0; index < count(choice.owners); ++index) {
    const int64_t row = choice.sharding == Sharding::kRowWise ? index * rows : 0;
    const int64_t column = choice.sharding == Sharding::kColumnWise ? index * columns : 0;
    shards.push_back({choice.owners[index], std::min(row, table.rows),
                      std::min(row + rows, table.rows), column, column + columns});
  }
  return shards;
}

Price price_of(const Problem& problem, const Placement& placement) {
  RankLoad common{.buffer_bytes = own_batch_bytes(problem)};
  for (const auto& [route, users] : tables_by_route(problem, placement)) {
    common.exchange_seconds += route_latency(problem.cluster, route);
  }
  Price price{.ranks = std::vector<RankLoad>(device_count(problem.cluster), common),
              .server_bytes = std::vector<double>(problem.cluster.parameter_servers.count)};
  for (int table = 0; table < count(placement); ++table) {
    charge_table(problem, problem.tables[table], placement[table], price);
  }
  price.step_seconds =
      std::ranges::max(price.ranks, {}, &RankLoad::lookup_seconds).lookup_seconds +
      std::ranges::max(price.ranks, {}, &RankLoad::exchange_seconds).exchange_seconds;
  price.excess = excess_of(problem, price);
  return price;
}

double lookup_imbalance(const Problem& problem, const Placement& placement) {
  std::vector<double> values(device_count(problem.cluster));
  double total = 0;
  for (int index = 0; index < count(placement); ++index) {
    const Table& table = problem.tables[index];
    const Choice& choice = placement[index];
    if (choice.tier == Tier::kServer) continue;
    const int copies = choice.sharding == Sharding::kReplicated ? count(choice.owners) : 1;
    for (const Shard& shard : shards_of(table, choice)) {
      const auto cells = static_cast<double>((shard.row_end - shard.row_begin) *
                                             (shard.column_end - shard.column_begin));
      const double share = table.pooling_factor * cells / static_cast<double>(table.rows) / copies;
      values[shard.owner] += share;
      total += share;
    }
  }
  return total > 0 ? std::ranges::max(values) * count(values) / total : 1;
}

Exchanges exchanges_of(const Problem& problem, const Placement& placement) {
  Exchanges exchanges;
  std::map<Ranks, int> indices;
  for (const auto& [route, users] : tables_by_route(problem, placement)) {
    for (const Collective& collective : collectives_of(problem.cluster, route)) {
      Exchange step{.payload = collective.payload, .kind = collective.kind, .tables = users};
      for (Group& group : groups_in_scope(problem.cluster, route.block, collective.scope)) {
        const auto [known, is_new] = indices.emplace(group.ranks, count(exchanges.groups));
        if (is_new) exchanges.groups.push_back(std::move(group));
        step.groups.push_back(known->second);
      }
      exchanges.steps.push_back(std::move(step));
    }
  }
  return exchanges;
}

}  // namespace shardplan::tables
