#include "planner/placement/tables/costs.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "planner/cost/collectives.h"
#include "planner/cost/compute.h"

namespace shardplan::tables {
namespace {

constexpr double kIdBytes = 8;
constexpr double kLengthBytes = 4;    // for each sample and feature, the number of its ids
constexpr double kFloatBytes = 4;     // embeddings and optimizer state are float32
constexpr int64_t kSectorBytes = 32;  // the least that a device reads
constexpr double kRowPasses = 3;      // read forward; read and written by the update

double as_real(int64_t value) { return static_cast<double>(value); }

double link_seconds(const Link& link, double bytes) {
  return bytes / (link.bandwidth * link.efficiency);
}

Spread block_spread(const Cluster& cluster, int64_t ranks) {
  const int64_t per_node = std::min(ranks, cluster.devices_per_node);
  return {per_node, ranks / per_node};
}

// Without latency, in a block of consecutive ranks.
double sending_seconds(const Cluster& cluster, int64_t ranks, StepKind kind, double bytes) {
  constexpr int64_t kUnit = int64_t{1} << 30;
  return transfer_seconds(cluster, block_spread(cluster, ranks), kind, kUnit) * bytes / kUnit;
}

double state_bytes_per_row(Optimizer optimizer, int64_t columns) {
  switch (optimizer) {
    case Optimizer::kRowwiseAdagrad:
      return kFloatBytes;
    case Optimizer::kAdagrad:
      return kFloatBytes * as_real(columns);
    case Optimizer::kAdam:
      return 2 * kFloatBytes * as_real(columns);
    case Optimizer::kSgd:
      break;
  }
  return 0;
}

// What passes through a shard that answers `samples` samples and has `share` of the rows.
struct Traffic {
  double lookups = 0;
  double id_bytes = 0;
  double embedding_bytes = 0;
};

Traffic traffic_of(const Table& table, double samples, double share, int64_t columns) {
  const double lookups = samples * table.pooling_factor * share;
  const double bags = samples * as_real(table.features);
  return {.lookups = lookups,
          .id_bytes = (lookups * kIdBytes) + (bags * kLengthBytes),
          .embedding_bytes = (table.sequence ? lookups : bags) * as_real(columns) * kFloatBytes};
}

double samples_per_rank(const Problem& problem) {
  return as_real(problem.global_batch) / as_real(device_count(problem.cluster));
}

double owner_exchange_seconds(const Cluster& cluster, Route route, const Traffic& traffic) {
  const int64_t ranks = device_count(cluster);
  const double ids = sending_seconds(cluster, ranks, StepKind::kAllToAll, traffic.id_bytes);
  const double bytes = traffic.embedding_bytes;
  const double delivery = 2 * sending_seconds(cluster, ranks, StepKind::kAllToAll, bytes);
  if (route.kind == Route::kOwners || route.sequence) return ids + delivery;
  // A block sums its partial pools, and each of its ranks delivers a part of the sums.
  return ids + sending_seconds(cluster, route.block, StepKind::kReduceScatter, bytes) +
         sending_seconds(cluster, route.block, StepKind::kAllGather, bytes) +
         (route.block < ranks ? delivery / route.block : 0);
}

// Each rank pulls its samples' rows unpooled, and pushes as many gradients.
double server_seconds(const Problem& problem, const Table& table, double share) {
  const double sample_bytes =
      2 * table.pooling_factor * (kIdBytes + (as_real(table.dim) * kFloatBytes));
  const Cluster& cluster = problem.cluster;
  return std::max(link_seconds(cluster.between_nodes, samples_per_rank(problem) * sample_bytes),
                  link_seconds(cluster.parameter_servers.link,
                               as_real(problem.global_batch) * share * sample_bytes));
}

}  // namespace

bool is_rank_block(const Cluster& cluster, int64_t ranks) {
  return ranks >= 1 && device_count(cluster) % ranks == 0 &&
         (cluster.devices_per_node % ranks == 0 || ranks % cluster.devices_per_node == 0);
}

int64_t shard_rows(const Table& table, Cut cut) {
  return cut.sharding == Sharding::kRowWise ? ceil_div(table.rows, cut.shards) : table.rows;
}

int64_t shard_columns(const Table& table, Cut cut) {
  return cut.sharding == Sharding::kColumnWise ? table.dim / cut.shards : table.dim;
}

ShardCost shard_cost(const Problem& problem, const Table& table, Cut cut, int64_t rows) {
  const Cluster& cluster = problem.cluster;
  const int64_t columns = shard_columns(table, cut);
  const int64_t row_bytes = columns * table.element_bytes;
  const double state_bytes = state_bytes_per_row(problem.optimizer, columns);
  const double share = as_real(rows) / as_real(table.rows);
  ShardCost cost{.weight_bytes = as_real(rows * row_bytes),
                 .optimizer_bytes = as_real(rows) * state_bytes};
  if (cut.tier == Tier::kServer) {
    cost.exchange_seconds = server_seconds(problem, table, share);
    cost.buffer_bytes = std::ceil(samples_per_rank(problem) * table.pooling_factor *
                                  as_real(table.dim) * kFloatBytes);
    return cost;
  }

  const bool is_replica = cut.sharding == Sharding::kReplicated;
  const double samples = is_replica ? samples_per_rank(problem) : as_real(problem.global_batch);
  const Traffic traffic = traffic_of(table, samples, share, columns);
  const double touched =
      (kRowPasses * as_real(ceil_div(row_bytes, kSectorBytes) * kSectorBytes)) + (2 * state_bytes);
  const double batch_bytes = traffic.id_bytes + traffic.embedding_bytes;
  // A replica's update is dense: it visits every row, looked up or not.
  const double table_bytes = (traffic.lookups + (is_replica ? as_real(rows) : 0)) * touched;
  cost.lookup_seconds = streaming_seconds(cluster.device, table_bytes + (2 * batch_bytes));
  if (cut.tier == Tier::kHost) cost.lookup_seconds += link_seconds(cluster.host.link, table_bytes);
  if (is_replica) {
    cost.exchange_seconds =
        sending_seconds(cluster, cut.shards, StepKind::kAllReduce, cost.weight_bytes);
    cost.weight_bytes *= 2;  // the gradient
  } else {
    cost.exchange_seconds = owner_exchange_seconds(cluster, route_of(table, cut), traffic);
    cost.buffer_bytes = device_count(cluster) > 1 ? std::ceil(batch_bytes) : 0;
  }
  return cost;
}

double own_batch_bytes(const Problem& problem) {
  double bytes = 0;
  for (const Table& table : problem.tables) {
    const Traffic traffic = traffic_of(table, samples_per_rank(problem), 1, table.dim);
    bytes += std::ceil(traffic.id_bytes + traffic.embedding_bytes);
  }
  return bytes;
}

Route route_of(const Table& table, Cut cut) {
  if (cut.tier == Tier::kServer) return {Route::kServers};
  if (cut.sharding == Sharding::kReplicated) return {Route::kReplicas};
  if (cut.sharding == Sharding::kRowWise) return {Route::kRowBlocks, cut.shards, table.sequence};
  return {Route::kOwners, 1, table.sequence};
}

std::vector<Collective> collectives_of(const Cluster& cluster, Route route) {
  const int64_t ranks = device_count(cluster);
  if (ranks == 1 || route.kind == Route::kServers) return {};
  if (route.kind == Route::kReplicas) return {{Payload::kReplicaGradients, StepKind::kAllReduce}};
  std::vector<Collective> steps = {{Payload::kIds, StepKind::kAllToAll}};
  if (route.block == 1 || route.sequence) {
    steps.push_back({Payload::kEmbeddings, StepKind::kAllToAll});
    return steps;
  }
  steps.push_back({Payload::kEmbeddings, StepKind::kReduceScatter, Scope::kInBlock});
  if (route.block < ranks) {
    steps.push_back({Payload::kEmbeddings, StepKind::kAllToAll, Scope::kAcrossBlocks});
  }
  return steps;
}

double route_latency(const Cluster& cluster, Route route) {
  if (route.kind == Route::kServers) return 4 * cluster.parameter_servers.link.latency;  // 2 trips
  double seconds = 0;
  for (const Collective& step : collectives_of(cluster, route)) {
    const int64_t ranks = step.scope == Scope::kInBlock ? route.block : device_count(cluster);
    seconds += (step.payload == Payload::kEmbeddings ? 2 : 1) *
               latency_seconds(cluster, block_spread(cluster, ranks), step.kind);
  }
  return seconds;
}

int64_t whole_bytes(double bytes) {
  return static_cast<int64_t>(std::min(bytes, as_real(int64_t{1} << 61)));
}

}  // namespace shardplan::tables
