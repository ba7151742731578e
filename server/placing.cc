#include "server/placing.h"

#include <map>

#include "base/text.h"
#include "base/within.h"
#include "planner/placement/tables/search.h"
#include "planner/placement/tables/table_file.h"
#include "planner/plan/job.h"
#include "server/enums.h"
#include "server/planning_input.h"
#include "server/sources.h"
#include "server/wire.h"

namespace shardplan {
namespace {

using tables::Sharding;
using tables::Tier;

constexpr int kPlacementFormatVersion = 1;

constexpr std::array kTableShardings = {
    std::pair(Sharding::kReplicated, v1::TABLE_SHARDING_REPLICATED),
    std::pair(Sharding::kWhole, v1::TABLE_SHARDING_WHOLE),
    std::pair(Sharding::kRowWise, v1::TABLE_SHARDING_ROW_WISE),
    std::pair(Sharding::kColumnWise, v1::TABLE_SHARDING_COLUMN_WISE),
};

constexpr std::array kKeyRules = {
    std::pair(Sharding::kReplicated, v1::KEY_RULE_LOCAL),
    std::pair(Sharding::kWhole, v1::KEY_RULE_EVERY_OWNER),
    std::pair(Sharding::kRowWise, v1::KEY_RULE_BLOCK),
    std::pair(Sharding::kColumnWise, v1::KEY_RULE_EVERY_OWNER),
};

constexpr std::array kMemoryTiers = {
    std::pair(Tier::kDevice, v1::MEMORY_TIER_DEVICE),
    std::pair(Tier::kHost, v1::MEMORY_TIER_HOST),
    std::pair(Tier::kServer, v1::MEMORY_TIER_SERVER),
};

constexpr std::array kTableOptimizers = {
    std::pair(tables::Optimizer::kRowwiseAdagrad, v1::TABLE_OPTIMIZER_ROWWISE_ADAGRAD),
    std::pair(tables::Optimizer::kSgd, v1::TABLE_OPTIMIZER_SGD),
    std::pair(tables::Optimizer::kAdagrad, v1::TABLE_OPTIMIZER_ADAGRAD),
    std::pair(tables::Optimizer::kAdam, v1::TABLE_OPTIMIZER_ADAM),
};

constexpr std::array kTablePayloads = {
    std::pair(tables::Payload::kIds, v1::TABLE_PAYLOAD_IDS),
    std::pair(tables::Payload::kEmbeddings, v1::TABLE_PAYLOAD_EMBEDDINGS),
    std::pair(tables::Payload::kReplicaGradients, v1::TABLE_PAYLOAD_REPLICA_GRADIENTS),
};

tables::Table read_embedding_table(const v1::EmbeddingTable& message, int element_bytes) {
  tables::Table table{.name = message.name(),
                      .rows = message.rows(),
                      .dim = message.dim(),
                      .pooling_factor = message.pooling_factor(),
                      .features = message.features() == 0 ? 1 : message.features(),
                      .sequence = message.sequence(),
                      .element_bytes = message.precision().empty()
                                           ? element_bytes
                                           : tables::precision_bytes(message.precision())};
  if (message.sharding() != v1::TABLE_SHARDING_UNSPECIFIED) {
    table.sharding = from_wire(kTableShardings, message.sharding(), "sharding");
  }
  if (message.tier() != v1::MEMORY_TIER_UNSPECIFIED) {
    table.tier = from_wire(kMemoryTiers, message.tier(), "tier");
  }
  if (message.shards() != 0) table.shards = message.shards();
  return table;
}

tables::TableFile read_embedding_tables(const v1::PlaceRequest& request,
                                        const std::stop_token& stop) {
  const auto& listed = request.tables().tables();
  if (!request.has_file() && listed.empty()) refuse("give either file or tables");
  const int bytes = request.precision().empty() ? 4 : tables::precision_bytes(request.precision());
  if (request.has_file()) {
    return within(label_of(request.file(), "tables"),
                  [&] { return tables::read_table_file(request.file().content(), bytes, stop); });
  }
  if (listed.size() > tables::kMostTables) {
    refuse("{} tables are past the limit of {}", listed.size(), tables::kMostTables);
  }
  return {to_vector(listed, [&](const v1::EmbeddingTable& table) {
    return within("table " + in_quotes(table.name()),
                  [&] { return read_embedding_table(table, bytes); });
  })};
}

tables::Problem read_table_problem(const v1::PlaceRequest& request,
                                   std::vector<std::string>& warnings,
                                   const std::stop_token& stop) {
  Job job{.cluster = read_cluster(request.cluster(), &warnings)};
  if (request.has_memory_limit_bytes()) job.memory_limit_bytes = request.memory_limit_bytes();
  if (request.has_headroom()) job.headroom = request.headroom();
  check_job(job);
  tables::TableFile file = read_embedding_tables(request, stop);
  warnings.insert(warnings.end(), file.warnings.begin(), file.warnings.end());
  tables::Problem problem{.tables = std::move(file.tables),
                          .cluster = job.cluster,
                          .global_batch = request.global_batch(),
                          .memory_limit = memory_limit(job)};
  if (request.optimizer() != v1::TABLE_OPTIMIZER_UNSPECIFIED) {
    problem.optimizer = from_wire(kTableOptimizers, request.optimizer(), "optimizer");
  }
  tables::check_problem(problem);
  return problem;
}

tables::Placement read_given_placement(const v1::PlaceRequest& request,
                                       const tables::Problem& problem) {
  std::map<std::string_view, const v1::PlacedTable*> given;
  int64_t shards = 0;
  for (const v1::PlacedTable& table : request.given()) {
    if (!given.emplace(table.name(), &table).second) {
      refuse("table {} is placed twice", in_quotes(table.name()));
    }
    shards += table.owners_size();
  }
  if (shards > tables::kMostTablesTimesRanks) {
    refuse("{} shards are past the limit of {}", shards, tables::kMostTablesTimesRanks);
  }
  tables::Placement placement;
  placement.reserve(problem.tables.size());
  for (const tables::Table& table : problem.tables) {
    const auto found = given.extract(table.name);
    if (found.empty()) refuse("table {} is not placed", in_quotes(table.name));
    const v1::PlacedTable& placed = *found.mapped();
    placement.push_back(within("table " + in_quotes(table.name), [&] {
      return tables::Choice{from_wire(kTableShardings, placed.sharding(), "sharding"),
                            from_wire(kMemoryTiers, placed.tier(), "tier"),
                            to_vector(placed.owners())};
    }));
  }
  if (!given.empty()) refuse("there is no table {}", in_quotes(given.begin()->first));
  tables::check_placement(problem, placement);
  return placement;
}

void write_placed_table(const tables::Table& table, const tables::Choice& choice,
                        v1::PlacedTable& message) {
  message.set_name(table.name);
  message.set_sharding(to_wire(kTableShardings, choice.sharding));
  message.set_tier(to_wire(kMemoryTiers, choice.tier));
  fill(message.mutable_owners(), choice.owners);
  message.set_key_rule(to_wire(kKeyRules, choice.sharding));
  message.set_block_rows(tables::shard_rows(table, tables::cut_of(choice)));
  for (const tables::Shard& shard : tables::shards_of(table, choice)) {
    v1::TableShard& written = *message.add_shards();
    written.set_rank(shard.owner);
    written.set_tier(message.tier());
    written.set_row_begin(shard.row_begin);
    written.set_row_end(shard.row_end);
    written.set_column_begin(shard.column_begin);
    written.set_column_end(shard.column_end);
  }
}

void write_table_exchanges(const tables::Exchanges& exchanges, v1::PlaceResponse& response) {
  for (const Group& group : exchanges.groups) {
    v1::Group& written = *response.add_groups();
    written.set_name(group.name);
    fill(written.mutable_ranks(), group.ranks);
  }
  for (const tables::Exchange& step : exchanges.steps) {
    v1::TableExchange& written = *response.add_exchanges();
    written.set_payload(to_wire(kTablePayloads, step.payload));
    written.set_kind(to_wire(kStepKinds, step.kind));
    fill(written.mutable_groups(), step.groups);
    fill(written.mutable_tables(), step.tables);
  }
}

void write_table_price(const tables::Price& price, v1::PlaceResponse& response) {
  for (const tables::RankLoad& load : price.ranks) {
    v1::RankLoad& written = *response.add_ranks();
    written.set_seconds(load.lookup_seconds + load.exchange_seconds);
    written.set_lookup_seconds(load.lookup_seconds);
    written.set_exchange_seconds(load.exchange_seconds);
    written.set_device_bytes(tables::whole_bytes(load.device_bytes()));
    written.set_weight_bytes(tables::whole_bytes(load.weight_bytes));
    written.set_optimizer_bytes(tables::whole_bytes(load.optimizer_bytes));
    written.set_buffer_bytes(tables::whole_bytes(load.buffer_bytes));
    written.set_host_bytes(tables::whole_bytes(load.host_bytes));
  }
  fill(response.mutable_server_bytes(), price.server_bytes, tables::whole_bytes);
  response.set_step_seconds(price.step_seconds);
  response.set_fits(price.fits());
}

}  // namespace

v1::PlaceResponse answer_place(const v1::PlaceRequest& request, const std::stop_token& stop) {
  const int threads = read_threads(request.threads());
  std::vector<std::string> warnings;
  const tables::Problem problem = read_table_problem(request, warnings, stop);
  const tables::Placement placement =
      request.given().empty()
          ? tables::place_tables(problem, threads, stop)
          : within("given", [&] { return read_given_placement(request, problem); });

  v1::PlaceResponse response;
  response.set_format_version(kPlacementFormatVersion);
  for (size_t table = 0; table < placement.size(); ++table) {
    throw_if_stopped(stop);
    write_placed_table(problem.tables[table], placement[table], *response.add_tables());
  }
  write_table_exchanges(tables::exchanges_of(problem, placement), response);
  write_table_price(tables::price_of(problem, placement), response);
  response.set_memory_limit_bytes(problem.memory_limit);
  response.set_devices_per_node(problem.cluster.devices_per_node);
  fill(response.mutable_warnings(), warnings);
  return response;
}

}  // namespace shardplan
