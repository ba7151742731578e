// Where each table lies, and what follows from that: shards, loads and collectives.
#pragma once

#include <cstdint>
#include <vector>

#include "device_matrix/groups.h"
#include "planner/placement/tables/costs.h"
#include "planner/placement/tables/problem.h"

namespace shardplan::tables {

// Each owner has one shard. On Tier::kServer the owners are parameter servers.
struct Choice {
  Sharding sharding = Sharding::kWhole;
  Tier tier = Tier::kDevice;
  Ranks owners;
  bool operator==(const Choice&) const = default;
};

// One for each table.
using Placement = std::vector<Choice>;

Cut cut_of(const Choice& choice);

// Throws BadInput, naming the table, unless each choice has owners that its sharding and tier
// allow. The functions below assume this. Memory and pins are not looked at.
void check_placement(const Problem& problem, const Placement& placement);

bool keeps_pins(const Table& table, Cut cut);

// Ranges are half open.
struct Shard {
  Rank owner = 0;
  int64_t row_begin = 0;
  int64_t row_end = 0;
  int64_t column_begin = 0;
  int64_t column_end = 0;
};

// Row-wise, 10 rows on 4 owners are cut 3, 3, 3, 1, and 3 rows 1, 1, 1, 0.
std::vector<Shard> shards_of(const Table& table, const Choice& choice);

struct RankLoad {
  double lookup_seconds = 0;
  double exchange_seconds = 0;
  double weight_bytes = 0;  // on the device, like the next two
  double optimizer_bytes = 0;
  double buffer_bytes = 0;
  double host_bytes = 0;

  double device_bytes() const { return weight_bytes + optimizer_bytes + buffer_bytes; }
};

// By how many bytes the fullest memory of each kind is over its limit, or 0.
struct Excess {
  double device = 0;
  double host = 0;
  double server = 0;
  bool operator==(const Excess&) const = default;
};

struct Price {
  std::vector<RankLoad> ranks;
  std::vector<double> server_bytes;
  // Ranks wait for each other at every exchange: the longest lookups plus the longest exchanges.
  double step_seconds = 0;
  Excess excess;

  bool fits() const { return excess == Excess(); }
};

Price price_of(const Problem& problem, const Placement& placement);

// The values that the busiest rank looks up, over the mean. Servers are left out.
double lookup_imbalance(const Problem& problem, const Placement& placement);

struct Exchange {
  Payload payload = Payload::kIds;
  StepKind kind = StepKind::kAllToAll;
  std::vector<int> groups;  // it runs in each
  std::vector<int> tables;
};

struct Exchanges {
  std::vector<Group> groups;  // each once
  std::vector<Exchange> steps;
};

Exchanges exchanges_of(const Problem& problem, const Placement& placement);

}  // namespace shardplan::tables
