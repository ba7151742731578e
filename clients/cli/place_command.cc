#include "clients/cli/place_command.h"

#include <algorithm>
#include <map>

#include "base/printable.h"
#include "base/text.h"
#include "clients/cli/client.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/request_parts.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

// More are summed up by kind.
constexpr int kMostTablesShown = 30;

v1::PlaceRequest place_request(const PlaceOptions& options) {
  v1::PlaceRequest request;
  check_outputs({{"-o", options.output}},
                {{"TABLES", options.file}, {"--cluster", options.cluster}});
  *request.mutable_file() = file_at(options.file);
  *request.mutable_cluster() = cluster_source(options.cluster);
  if (options.inter_node_gbps) {
    request.mutable_cluster()->set_inter_node_gbps(*options.inter_node_gbps);
  }
  request.set_global_batch(options.global_batch.value_or(0));
  if (options.memory_limit) {
    request.set_memory_limit_bytes(size_of_flag(*options.memory_limit, "--memory-limit"));
  }
  if (options.headroom) request.set_headroom(*options.headroom);
  if (options.optimizer) {
    request.set_optimizer(parse_choice<v1::TableOptimizer>(*options.optimizer, "--optimizer"));
  }
  request.set_precision(printable(options.precision.value_or("")));
  request.set_threads(options.threads.value_or(0));
  return request;
}

// Replicas make for many shards, and protobuf would take longer to print them than the search
// takes to find them. So they are written into the empty lists of the rest, one to a line.
std::string placement_json(v1::PlaceResponse response) {
  std::vector<std::string> lists;
  lists.reserve(response.tables_size());
  for (v1::PlacedTable& table : *response.mutable_tables()) {
    std::string& list = lists.emplace_back();
    for (const v1::TableShard& shard : table.shards()) {
      fmt::format_to(std::back_inserter(list),
                     R"({}{{"rank": {}, "tier": "{}", "row_begin": "{}", "row_end": "{}", )"
                     R"("column_begin": "{}", "column_end": "{}"}})",
                     list.empty() ? "\n    " : ",\n    ", shard.rank(),
                     v1::MemoryTier_Name(shard.tier()), shard.row_begin(), shard.row_end(),
                     shard.column_begin(), shard.column_end());
    }
    table.clear_shards();
  }
  constexpr std::string_view kOpening = R"("shards": [)";  // in a name, its quotes are escaped
  const std::string rest = to_json(response);
  std::string json;
  size_t copied = 0;
  for (const std::string& list : lists) {
    const size_t inside = rest.find(kOpening, copied) + kOpening.size();
    json.append(rest, copied, inside - copied).append(list);
    copied = inside;
  }
  return json.append(rest, copied);
}

// "0-3, 6"
std::string owners_text(const v1::PlacedTable& table) {
  const auto& owners = table.owners();
  std::vector<std::string> runs;
  for (int first = 0, last = 0; first < owners.size(); first = ++last) {
    while (last + 1 < owners.size() && owners[last + 1] == owners[last] + 1) ++last;
    runs.push_back(first == last ? fmt::to_string(owners[first])
                                 : fmt::format("{}-{}", owners[first], owners[last]));
  }
  return listed(runs);
}

std::string each_table_text(const v1::PlaceResponse& response) {
  Table rows = {{"Table", "Sharding", "Tier", "Shard", "Owners"}};
  for (const v1::PlacedTable& table : response.tables()) {
    const v1::TableShard& first = table.shards(0);
    rows.push_back({table.name(), word_for(table.sharding()), word_for(table.tier()),
                    fmt::format("{} x {}", first.row_end(), first.column_end()),
                    owners_text(table)});
  }
  return table_text(rows, kFlush);
}

std::string table_kinds_text(const v1::PlaceResponse& response) {
  std::map<std::pair<v1::MemoryTier, v1::TableSharding>, std::pair<int, int>> kinds;
  for (const v1::PlacedTable& table : response.tables()) {
    auto& [tables, shards] = kinds[{table.tier(), table.sharding()}];
    ++tables;
    shards += table.shards_size();
  }
  Table rows = {{"Sharding", "Tier", "Tables", "Shards"}};
  for (const auto& [kind, counts] : kinds) {
    rows.push_back({word_for(kind.second), word_for(kind.first), fmt::to_string(counts.first),
                    fmt::to_string(counts.second)});
  }
  return table_text(rows, kFlush) + "-o FILE or --json lists each table.\n";
}

std::string phase_text(const v1::PlaceResponse& response, double (v1::RankLoad::*seconds)() const) {
  double longest = 0;
  double total = 0;
  for (const v1::RankLoad& rank : response.ranks()) {
    longest = std::max(longest, (rank.*seconds)());
    total += (rank.*seconds)();
  }
  return fmt::format("{} on the slowest rank, {} on average", seconds_text(longest),
                     seconds_text(total / response.ranks_size()));
}

std::string table_loads_text(const v1::PlaceResponse& response) {
  const v1::RankLoad fullest = std::ranges::max(response.ranks(), {}, &v1::RankLoad::device_bytes);
  Table rows = {
      {"Step", fmt::format("{} for {} on {}", seconds_text(response.step_seconds()),
                           counted(response.tables_size(), "table"),
                           counted(response.ranks_size(), "rank"))},
      {"Lookups", phase_text(response, &v1::RankLoad::lookup_seconds)},
      {"Exchange", phase_text(response, &v1::RankLoad::exchange_seconds)},
      {"Device",
       fmt::format("at most {} of {}: weights {}, optimizer {}, buffers {}",
                   bytes_text(fullest.device_bytes()), bytes_text(response.memory_limit_bytes()),
                   bytes_text(fullest.weight_bytes()), bytes_text(fullest.optimizer_bytes()),
                   bytes_text(fullest.buffer_bytes()))}};
  std::map<int64_t, int64_t> hosts;
  int64_t host = 0;
  for (int rank = 0; rank < response.ranks_size(); ++rank) {
    int64_t& bytes = hosts[rank / response.devices_per_node()];
    bytes += response.ranks(rank).host_bytes();
    host = std::max(host, bytes);
  }
  if (host > 0) rows.push_back({"Host", fmt::format("at most {} a node", bytes_text(host))});
  const auto& servers = response.server_bytes();
  const int64_t server = servers.empty() ? 0 : std::ranges::max(servers);
  if (server > 0) rows.push_back({"Servers", fmt::format("at most {} each", bytes_text(server))});
  return table_text(rows);
}

}  // namespace

void run_place(const CommonOptions& common, const PlaceOptions& options) {
  const v1::PlaceResponse response = Client(common.server).place(place_request(options));
  print_warnings(response.warnings());
  if (options.output) write_file(*options.output, placement_json(response));
  if (options.output == "-") return;
  if (common.json) {
    print(placement_json(response));
    return;
  }
  const bool is_short = response.tables_size() <= kMostTablesShown;
  print(table_loads_text(response) + "\n" +
        (is_short ? each_table_text(response) : table_kinds_text(response)));
}

}  // namespace shardplan::cli
