#include "planner/placement/tables/search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/parallel.h"
#include "base/text.h"
#include "planner/placement/tables/first_board.h"
#include "planner/placement/tables/improve.h"

namespace shardplan::tables {
namespace {

constexpr int kFinalists = 4;
constexpr int64_t kWorkPerFinalist = 5'000'000;
constexpr double kEvenLookups = 1.1;  // the busiest rank's over the mean
constexpr double kPriceOfEvenness = 1.1;

// A way to make lookups dearer. The factor also weighs on cuts that look up more in all, such as
// narrow columns; the charge is the same for every cut, so it weighs only on an uneven spread.
struct Surcharge {
  double factor = 1;
  double steps = 0;  // what the average rank pays for its values, in steps of the fastest placement
};

constexpr auto kSurcharges = std::to_array<Surcharge>(
    {{.factor = 3}, {.factor = 9}, {.steps = 0.25}, {.steps = 0.5}, {.steps = 1}});

Placement placement_of(const Board& board) {
  Placement placement;
  placement.reserve(board.seats().size());
  for (int table = 0; table < count(board.seats()); ++table) {
    const Seat& seat = board.seats()[table];
    const Cut cut = board.menu().options[table][seat.option].cut;
    Choice choice{cut.sharding, cut.tier, seat.blocks};
    if (cut.sharding != Sharding::kColumnWise) {
      choice.owners.resize(cut.shards);
      std::iota(choice.owners.begin(), choice.owners.end(), seat.blocks.front() * cut.shards);
    }
    placement.push_back(std::move(choice));
  }
  return placement;
}

std::optional<Board> any_board(const Menu& menu, Room room, const std::stop_token& stop) {
  for (const Recipe& recipe : all_recipes()) {
    if (!recipe.packs) continue;
    if (std::optional<Board> board = first_board(menu, room, recipe, stop)) return board;
  }
  return std::nullopt;
}

// One that fits once every memory has grown by the same factor, which is least to within 0.1%.
Placement nearest_placement(const Problem& problem, const Menu& menu, const std::stop_token& stop) {
  const auto board_at = [&](double factor) {
    const double more = static_cast<double>(problem.memory_limit) * (factor - 1);
    const Room& room = menu.room;
    return any_board(menu, {room.device + more, room.host * factor, room.server * factor}, stop);
  };
  double low = 1;
  double high = 2;
  std::optional<Board> nearest = board_at(high);
  while (!nearest) {
    low = high;
    high *= high;
    nearest = board_at(high);
  }
  Placement placement = placement_of(*nearest);
  while (high > low * 1.001) {
    const double factor = std::sqrt(low * high);
    const std::optional<Board> board = board_at(factor);
    if (board) placement = placement_of(*board);
    (board ? high : low) = factor;
  }
  return placement;
}

std::string size_text(double bytes) { return bytes_text(whole_bytes(bytes)); }

// What no placement can get around, or else that the search found none.
std::string total_shortfall(const Problem& problem) {
  const Cluster& cluster = problem.cluster;
  const auto times = [](int64_t number, int64_t bytes) {
    return static_cast<double>(number) * static_cast<double>(bytes);
  };
  const double own = own_batch_bytes(problem);
  if (own > static_cast<double>(problem.memory_limit)) {
    return fmt::format("the ids and embeddings of a rank's own samples take {} of its {}",
                       size_text(own), bytes_text(problem.memory_limit));
  }
  double needed = own * static_cast<double>(device_count(cluster));
  for (const Table& table : problem.tables) {
    const ShardCost cost = shard_cost(problem, table, {}, table.rows);
    needed += cost.weight_bytes + cost.optimizer_bytes;
  }
  const ParameterServers& servers = cluster.parameter_servers;
  const double offered = times(device_count(cluster), problem.memory_limit) +
                         times(cluster.nodes, cluster.host.memory_bytes) +
                         times(servers.count, servers.memory_bytes);
  if (needed <= offered) return "no placement was found that keeps each in one tier, and any pins";
  return fmt::format("they need at least {} and all tiers together have {}, which is {} short",
                     size_text(needed), size_text(offered), size_text(needed - offered));
}

std::string shortfall_text(const Problem& problem, const Excess& excess) {
  std::vector<std::string> parts;
  if (excess.device > 0) parts.push_back(size_text(excess.device) + " more on a device");
  if (excess.host > 0) parts.push_back(size_text(excess.host) + " more on a host");
  if (excess.server > 0) parts.push_back(size_text(excess.server) + " more on a parameter server");
  return fmt::format("the tables do not fit in memory: {}. The nearest placement needs {}",
                     total_shortfall(problem), fmt::join(parts, " and "));
}

// The fastest first.
std::vector<Board> first_boards(const Menu& menu, int threads, const std::stop_token& stop) {
  const std::vector<Recipe> recipes = all_recipes();
  std::vector<std::optional<Board>> tried(recipes.size());
  parallel_for(count(recipes), threads, [&](int index) {
    std::optional<Board> board = first_board(menu, menu.room, recipes[index], stop);
    if (board) tried[index] = reseated(std::move(*board), stop);
  });
  std::vector<Board> boards;
  for (std::optional<Board>& board : tried) {
    if (board) boards.push_back(std::move(*board));
  }
  std::ranges::stable_sort(boards, {}, &Board::step_seconds);
  return boards;
}

void check_result(const Problem& problem, const Placement& placement) {
  check_placement(problem, placement);
  const auto is_kept = [](const Table& table, const Choice& choice) {
    return keeps_pins(table, cut_of(choice));
  };
  if (!std::ranges::equal(problem.tables, placement, is_kept) ||
      !price_of(problem, placement).fits()) {
    throw std::logic_error("the search broke a pin or overfilled a memory");
  }
}

// The fastest first, and none if no first board fits.
std::vector<Board> final_boards(const Menu& menu, int threads, const std::stop_token& stop) {
  std::vector<Board> boards = first_boards(menu, threads, stop);
  parallel_for(std::min(count(boards), kFinalists), threads, [&](int index) {
    boards[index] = improved(std::move(boards[index]), kWorkPerFinalist, index, stop);
  });
  std::ranges::stable_sort(boards, {}, &Board::step_seconds);
  return boards;
}

std::optional<Placement> fastest_placement(const Menu& menu, int threads,
                                           const std::stop_token& stop) {
  const std::vector<Board> boards = final_boards(menu, threads, stop);
  if (boards.empty()) return std::nullopt;
  return placement_of(boards.front());
}

// Only pinned tables keep their options in other tiers.
Menu devices_only(Menu menu) {
  const auto is_far = [](const Option& option) { return option.cut.tier != Tier::kDevice; };
  for (std::vector<Option>& options : menu.options) {
    if (!std::ranges::all_of(options, is_far)) std::erase_if(options, is_far);
  }
  return menu;
}

Menu surcharged(const Problem& problem, Menu menu, Surcharge surcharge, double step_seconds) {
  const auto values_of = [](const Table& table) {
    return table.pooling_factor * static_cast<double>(table.dim);
  };
  double total = 0;
  for (const Table& table : problem.tables) total += values_of(table);
  const double value_seconds = surcharge.steps * step_seconds * menu.ranks / total;
  for (int index = 0; index < count(menu.options); ++index) {
    const double charge = value_seconds * values_of(problem.tables[index]);
    for (Option& option : menu.options[index]) {
      option.lookup_seconds =
          (surcharge.factor * option.lookup_seconds) + (charge / option.ranks());
    }
  }
  return menu;
}

// Lookups are the least certain part of the price, so a placement that spreads them evenly is worth
// a little predicted time. Short of even, one must gain a larger share in evenness than it loses.
Placement evened(const Problem& problem, const Menu& menu, Placement best, int threads,
                 const std::stop_token& stop) {
  const double first_imbalance = lookup_imbalance(problem, best);
  if (first_imbalance <= kEvenLookups) return best;
  const double shortest = price_of(problem, best).step_seconds;
  double least = first_imbalance;
  for (const Surcharge surcharge : kSurcharges) {
    const Menu dearer = surcharged(problem, menu, surcharge, shortest);
    for (const Board& board : final_boards(dearer, threads, stop)) {
      Placement other = placement_of(board);
      const double imbalance = lookup_imbalance(problem, other);
      if (imbalance >= least) continue;
      const double slowdown = price_of(problem, other).step_seconds / shortest;
      if (slowdown > kPriceOfEvenness) continue;
      if (imbalance <= kEvenLookups) return other;
      if (slowdown * imbalance >= first_imbalance) continue;
      best = std::move(other);
      least = imbalance;
    }
  }
  return best;
}

}  // namespace

Placement place_tables(const Problem& problem, int threads, const std::stop_token& stop) {
  const Menu menu = menu_of(problem);
  Placement placement;
  if (std::optional<Placement> near = fastest_placement(devices_only(menu), threads, stop)) {
    placement = evened(problem, devices_only(menu), std::move(*near), threads, stop);
  } else if (std::optional<Placement> spilled = fastest_placement(menu, threads, stop)) {
    placement = std::move(*spilled);
  } else {
    // The search charges every owner a table's largest shard, so this one may fit after all.
    placement = nearest_placement(problem, menu, stop);
    const Price price = price_of(problem, placement);
    if (!price.fits()) throw NoSolution(shortfall_text(problem, price.excess));
  }
  check_result(problem, placement);
  return placement;
}

}  // namespace shardplan::tables
