// The ways in which each table may be cut, priced for the search.
#pragma once

#include <vector>

#include "planner/placement/tables/costs.h"

namespace shardplan::tables {

// It takes `pieces` distinct blocks of `span` consecutive ranks, and puts the same load on each of
// those ranks: that of its largest shard. A table on servers loads every rank.
struct Option {
  Cut cut;
  int pieces = 1;
  int span = 1;
  int route = 0;  // an index into Menu::latencies
  double lookup_seconds = 0;
  double exchange_seconds = 0;
  double device_bytes = 0;
  double host_bytes = 0;
  double server_bytes = 0;  // on every server

  int ranks() const { return pieces * span; }
};

// The bytes that shards may take in each memory.
struct Room {
  double device = 0;
  double host = 0;
  double server = 0;
};

struct Menu {
  std::vector<std::vector<Option>> options;  // of each table; never empty
  std::vector<double> latencies;
  int ranks = 1;
  int ranks_per_node = 1;
  int servers = 0;
  Room room;
};

// Unless a table's `shards` asks for another cut, it offers only what TorchRec can run, and
// servers. Throws BadInput for pins that no cut keeps.
Menu menu_of(const Problem& problem);

}  // namespace shardplan::tables
