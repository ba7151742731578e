// What a shard of a table costs its owner in a training step. Keys are taken to be uniform.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "device_matrix/reshard.h"
#include "planner/placement/tables/problem.h"

namespace shardplan::tables {

// How a table is cut, whoever its owners are.
struct Cut {
  Sharding sharding = Sharding::kWhole;
  Tier tier = Tier::kDevice;
  int shards = 1;
  bool operator==(const Cut&) const = default;
};

// Whether blocks of so many consecutive ranks tile the cluster, in step with its nodes.
bool is_rank_block(const Cluster& cluster, int64_t ranks);

// The size of the first shard, which is the largest.
int64_t shard_rows(const Table& table, Cut cut);
int64_t shard_columns(const Table& table, Cut cut);

// Bytes are whole numbers, held as doubles so that no sum overflows.
struct ShardCost {
  double lookup_seconds = 0;
  double exchange_seconds = 0;  // without latency; of a server's shard, what every rank waits
  double weight_bytes = 0;      // in the cut's tier, like the next
  double optimizer_bytes = 0;
  double buffer_bytes = 0;  // on the device
};

// Of a shard that has `rows` rows.
ShardCost shard_cost(const Problem& problem, const Table& table, Cut cut, int64_t rows);

// The ids and embeddings of a rank's own samples, which it holds wherever the tables lie.
double own_batch_bytes(const Problem& problem);

// Tables of one route share its collectives, and so their latency.
struct Route {
  enum Kind : uint8_t { kReplicas, kOwners, kRowBlocks, kServers };
  Kind kind = kOwners;
  int block = 1;  // the ranks that share a table's rows
  bool sequence = false;
  auto operator<=>(const Route&) const = default;
};

Route route_of(const Table& table, Cut cut);

enum class Payload : uint8_t { kIds, kEmbeddings, kReplicaGradients };

// The groups that a collective runs in: all ranks, each block, or one rank of every block.
enum class Scope : uint8_t { kAllRanks, kInBlock, kAcrossBlocks };

struct Collective {
  Payload payload = Payload::kIds;
  StepKind kind = StepKind::kAllToAll;
  Scope scope = Scope::kAllRanks;
};

// In order. The embeddings' gradients go back by the reverse collectives.
std::vector<Collective> collectives_of(const Cluster& cluster, Route route);

double route_latency(const Cluster& cluster, Route route);

// Saturates.
int64_t whole_bytes(double bytes);

}  // namespace shardplan::tables
