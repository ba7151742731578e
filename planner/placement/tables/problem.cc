#include "planner/placement/tables/problem.h"

#include <set>
#include <string_view>

#include "base/errors.h"
#include "base/text.h"
#include "base/within.h"
#include "device_matrix/device_matrix.h"

namespace shardplan::tables {
namespace {

template <typename Number>
void check_range(std::string_view field, Number value, Number least, Number most) {
  const bool is_inside = value >= least && value <= most;
  if (!is_inside) refuse("{} is {}; it must be from {} to {}", field, value, least, most);
}

void check_table(const Table& table) {
  check_range<int64_t>("rows", table.rows, 1, kMostRows);
  check_range<int64_t>("dim", table.dim, 1, kMostColumns);
  check_range<double>("pooling_factor", table.pooling_factor, 0, kMostPooling);
  check_range<int64_t>("features", table.features, 1, kMostFeatures);
  check_range<int64_t>("shards", table.shards.value_or(1), 1, kMaxDevices);
}

}  // namespace

void check_problem(const Problem& problem) {
  check_cluster(problem.cluster);
  check_range<int64_t>("global_batch (--global-batch)", problem.global_batch, 1, kMostSamples);
  if (problem.memory_limit < 1) {
    refuse("memory_limit is {} bytes; it must be positive", problem.memory_limit);
  }
  const int64_t tables = std::ssize(problem.tables);
  check_range<int64_t>("the number of tables", tables, 1, kMostTables);
  const int64_t owners = device_count(problem.cluster) + problem.cluster.parameter_servers.count;
  if (owners > kMostTablesTimesRanks / tables) {
    refuse("{} tables on {} ranks and servers are past the limit of {} for their product", tables,
           owners, kMostTablesTimesRanks);
  }
  std::set<std::string_view> names;
  for (const Table& table : problem.tables) {
    if (table.name.empty()) refuse("table {} has no name", names.size());
    if (!names.insert(table.name).second) refuse("two tables are named {}", in_quotes(table.name));
    within("table " + in_quotes(table.name), [&] { check_table(table); });
  }
}

int precision_bytes(const std::string& precision) {
  const std::string word = lower_case(precision);
  if (word == "fp32" || word == "float32") return 4;
  if (word == "fp16" || word == "float16" || word == "bf16" || word == "bfloat16") return 2;
  const std::vector<std::string> known = {"fp32", "fp16", "bf16", "float32", "float16", "bfloat16"};
  refuse("precision cannot be {}; {}", in_quotes(precision), suggestion(precision, known));
}

}  // namespace shardplan::tables
