#include <algorithm>
#include <map>
#include <set>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "planner/placement/tables/search.h"
#include "planner/placement/tables/table_file.h"
#include "tests/support/property.h"

namespace shardplan::tables {
namespace {

Problem problem_on(const std::string& cluster, std::vector<Table> tables, int64_t limit) {
  return {std::move(tables), parse_cluster_preset(cluster), 4096, limit};
}

Problem drawn_problem() {
  Problem problem =
      problem_on(fmt::format("h100:{}x{}", draw(1, 3), draw(1, 4)), {}, int64_t{1} << draw(22, 29));
  problem.global_batch = draw(1, 512);
  problem.cluster.host.memory_bytes = int64_t{1} << draw(20, 29);
  problem.cluster.parameter_servers = {draw(0, 2), 200 << 20, problem.cluster.between_nodes};
  for (int left = draw(1, 7); left > 0; --left) {
    problem.tables.push_back({.name = std::to_string(left),
                              .rows = int64_t{draw(1, 9)} << draw(0, 18),
                              .dim = draw_from<int>({1, 6, 16, 48, 128}),
                              .pooling_factor = draw(0, 60) / 2.0,
                              .sequence = draw(0, 4) == 0});
    if (draw(0, 5) == 0) problem.tables.back().sharding = static_cast<Sharding>(draw(0, 3));
  }
  return problem;
}

// From the shards alone: they tile each table, and fp32 with row-wise Adagrad fits every memory.
bool tiles_and_fits(const Problem& problem, const Placement& placement) {
  const Cluster& cluster = problem.cluster;
  std::map<std::pair<Tier, int64_t>, int64_t> held;
  for (int index = 0; index < count(problem.tables); ++index) {
    const Table& table = problem.tables[index];
    const Choice& choice = placement.at(index);
    std::set<std::array<int64_t, 4>> boxes;
    for (const auto& [owner, top, bottom, left, right] : shards_of(table, choice)) {
      if (top < 0 || bottom > table.rows || left < 0 || right > table.dim) return false;
      boxes.insert({top, bottom, left, right});
      held[{choice.tier, choice.tier == Tier::kHost ? owner / cluster.devices_per_node : owner}] +=
          4 * (bottom - top) * (right - left + 1);
    }
    int64_t area = 0;
    for (const auto& a : boxes) {
      area += (a[1] - a[0]) * (a[3] - a[2]);
      const auto crosses = [&](const auto& b) {
        return a != b && a[0] < b[1] && b[0] < a[1] && a[2] < b[3] && b[2] < a[3];
      };
      if (std::ranges::any_of(boxes, crosses)) return false;
    }
    if (area != table.rows * table.dim) return false;
    if (table.sharding && table.sharding != choice.sharding) return false;
  }
  const std::map<Tier, int64_t> limits = {{Tier::kDevice, problem.memory_limit},
                                          {Tier::kHost, cluster.host.memory_bytes},
                                          {Tier::kServer, cluster.parameter_servers.memory_bytes}};
  return std::ranges::all_of(
      held, [&](const auto& store) { return store.second <= limits.at(store.first.first); });
}

// Of every placement on two ranks' devices.
double least_seconds_on_two(const Problem& problem, Placement& begun) {
  if (begun.size() == problem.tables.size()) return price_of(problem, begun).step_seconds;
  const Placement choices = {{Sharding::kWhole, Tier::kDevice, {0}},
                             {Sharding::kWhole, Tier::kDevice, {1}},
                             {Sharding::kRowWise, Tier::kDevice, {0, 1}},
                             {Sharding::kColumnWise, Tier::kDevice, {0, 1}},
                             {Sharding::kReplicated, Tier::kDevice, {0, 1}}};
  double least = 1e30;
  for (const Choice& choice : choices) {
    begun.push_back(choice);
    least = std::min(least, least_seconds_on_two(problem, begun));
    begun.pop_back();
  }
  return least;
}

template <typename Error>
std::string message_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST_CASE("tables: a placement tiles every table, fits, and is the same on any thread count") {
  std::set<Tier> tiers;
  check_property(80, [&] {
    const Problem problem = drawn_problem();
    try {
      const Placement placement = place_tables(problem);
      RC_ASSERT(tiles_and_fits(problem, placement));
      RC_ASSERT((placement == place_tables(problem, 3)));
      for (const Choice& choice : placement) tiers.insert(choice.tier);
    } catch (const NoSolution& error) {
      RC_ASSERT(std::string(error.what()).find(" more on a ") != std::string::npos);
    }
  });
  CHECK(tiers.size() == 3);
}

TEST_CASE("tables: the search is near brute force, less what even lookups may cost") {
  check_property(30, [] {
    Problem problem = problem_on("a100-80gb:1x2", {}, int64_t{64} << 30);
    for (int left = draw(1, 5); left > 0; --left) {
      problem.tables.push_back({std::to_string(left), 2 << draw(1, 21), 8 << draw(0, 5),
                                static_cast<double>(draw(1, 40))});
    }
    Placement none;
    const double least = least_seconds_on_two(problem, none);
    RC_ASSERT(price_of(problem, place_tables(problem)).step_seconds <= 1.1 * least);
  });
}

TEST_CASE("tables: two hot tables leave the lookups even over two nodes") {
  Problem problem = problem_on("h100:2x8",
                               {{"a", 100'000, 128, 100},
                                {"b", 10'000'000, 128, 30},
                                {"c", 100'000, 128, 5},
                                {"d", 10'000'000, 128, 5},
                                {"e", 1'000, 128, 2},
                                {"f", 100'000, 128, 2},
                                {"g", 10'000'000, 128, 1}},
                               int64_t{64} << 30);
  problem.global_batch = 16384;
  CHECK(lookup_imbalance(problem, place_tables(problem)) <= 1.1);
}

TEST_CASE("tables: the coldest leave the devices, for the host and then for servers") {
  Problem problem = problem_on(
      "h100:1x2", {{"hot", 3'000'000, 128, 50}, {"cold", 3'000'000, 128, 1}}, int64_t{1} << 30);
  CHECK(place_tables(problem)[0].tier == Tier::kDevice);
  CHECK(place_tables(problem)[1].tier == Tier::kHost);
  problem.cluster.host.memory_bytes = 1 << 20;
  CHECK(message_of<NoSolution>([&] { place_tables(problem); }).find("MiB short") !=
        std::string::npos);
  problem.cluster.parameter_servers = {3, int64_t{1} << 30, problem.cluster.between_nodes};
  CHECK(place_tables(problem)[1] == Choice{Sharding::kRowWise, Tier::kServer, {0, 1, 2}});
}

TEST_CASE("tables: a whole table's price, worked by hand") {
  const Problem problem = problem_on("a100-80gb:1x2", {{"t", 1000, 16, 2}}, 1 << 30);
  const RankLoad owner = price_of(problem, {{Sharding::kWhole, Tier::kDevice, {1}}}).ranks[1];
  const double ids = 4096 * ((2 * 8) + 4);
  const double sums = 4096 * 64;
  CHECK(owner.device_bytes() == (1000 * 68) + (1.5 * (ids + sums)));
  const double lookups = ((8192 * ((3 * 64) + 8)) + (2 * (ids + sums))) / (2.039e12 * 0.75);
  CHECK(std::abs(owner.lookup_seconds - lookups) < 1e-12);
  const double exchange = ((ids + (2 * sums)) / 2 / 240e9) + (3 * 7.5e-6);
  CHECK(std::abs(owner.exchange_seconds - exchange) < 1e-12);
}

TEST_CASE("tables: rows over a node are summed in it and delivered across nodes") {
  const Problem problem = problem_on("h100:2x2", {{"t", 1000, 16, 2}}, 1 << 30);
  const Exchanges found = exchanges_of(problem, {{Sharding::kRowWise, Tier::kDevice, {2, 3}}});
  std::vector<Ranks> groups;
  for (const Exchange& step : found.steps) {
    for (const int group : step.groups) groups.push_back(found.groups[group].ranks);
  }
  CHECK(groups == std::vector<Ranks>{{0, 1, 2, 3}, {0, 1}, {2, 3}, {0, 2}, {1, 3}});
  CHECK_THROWS_AS(check_placement(problem, {{Sharding::kRowWise, Tier::kDevice, {1, 2}}}),
                  BadInput);
}

TEST_CASE("tables: a file's optional columns, and its bad rows") {
  const std::string header = "Name;Rows;Dim;Pooling factor;Output;Sharding;Tier;Precision\n";
  CHECK(read_table_file(header + "a;10;8;1,5;Sequence;ROW_WISE;host;fp16\n").tables ==
        std::vector<Table>{{"a", 10, 8, 1.5, 1, true, 2, Sharding::kRowWise, Tier::kHost}});
  for (const char* row : {"b;0;8;1", "b;5;8;-1", "a;5;8;1", "Total;10;8;1", "b;5;8;1;;diagonal"}) {
    const auto read = [&] { read_table_file(header + "a;10;8;1\n" + row); };
    CHECK(message_of<BadInput>(read).find("line 3") != std::string::npos);
  }
}

TEST_CASE("tables: the search stops when its caller leaves") {
  std::stop_source source;  // NOLINT(misc-const-correctness): request_stop is not const everywhere
  source.request_stop();
  CHECK_THROWS_AS(place_tables(problem_on("h100:1x2", {{"t"}}, 1 << 30), 1, source.get_token()),
                  Cancelled);
}

}  // namespace
}  // namespace shardplan::tables
