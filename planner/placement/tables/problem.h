// Embedding tables, and the cluster that they must be laid out on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/cost/cluster.h"

namespace shardplan::tables {

constexpr int64_t kMostTables = 100'000;
constexpr int64_t kMostTablesTimesRanks = int64_t{1} << 22;  // bounds the search and the answer
constexpr int64_t kMostRows = int64_t{1} << 40;
constexpr int64_t kMostColumns = 1 << 16;
constexpr int64_t kMostFeatures = 1 << 16;
constexpr double kMostPooling = 1e7;
constexpr int64_t kMostSamples = int64_t{1} << 32;

enum class Sharding : uint8_t { kReplicated, kWhole, kRowWise, kColumnWise };
enum class Tier : uint8_t { kDevice, kHost, kServer };
enum class Optimizer : uint8_t { kRowwiseAdagrad, kSgd, kAdagrad, kAdam };

struct Table {
  std::string name;
  int64_t rows = 1;
  int64_t dim = 1;
  double pooling_factor = 1;  // lookups a sample, summed over the features
  int64_t features = 1;       // each is pooled to one vector
  bool sequence = false;      // returns every row that it looks up
  int element_bytes = 4;
  // Pins.
  std::optional<Sharding> sharding;
  std::optional<Tier> tier;
  std::optional<int64_t> shards;
  bool operator==(const Table&) const = default;
};

struct Problem {
  std::vector<Table> tables;
  Cluster cluster;
  int64_t global_batch = 1;
  int64_t memory_limit = 0;  // of each device
  Optimizer optimizer = Optimizer::kRowwiseAdagrad;
};

// Throws BadInput, naming the table and the field, for a figure past the limits above or a
// repeated name. Every other function assumes this.
void check_problem(const Problem& problem);

// Of "fp32", "fp16", "bf16" or their long names. Throws BadInput for another.
int precision_bytes(const std::string& precision);

}  // namespace shardplan::tables
