#include "planner/placement/tables/first_board.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace shardplan::tables {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();
constexpr double kLowestRent = 1e-18;  // seconds a byte
constexpr double kHighestRent = 1e3;
constexpr int kRentSteps = 14;
constexpr int kSeatingSharpness = 2;

// An option for each table, and their load on the average rank.
struct Selection {
  std::vector<int> options;
  double lookup_seconds = kEndless;
  double exchange_seconds = kEndless;
  double device_bytes = 0;
  double host_bytes = 0;
  double server_bytes = 0;
};

// The seconds that a byte of each memory is charged. Raising a rent drives out the tables that
// gain least time from a byte there.
struct Rents {
  double device = 0;
  double host = 0;
  double server = 0;
};

struct Selector {
  const Menu& menu;
  Room room;
  Recipe recipe;
  Selection usual;  // what pieces are measured against
  const std::stop_token& stop;

  double charge(const Option& option, const Rents& rents) const {
    const double on_node = option.host_bytes * std::min(option.span, menu.ranks_per_node);
    if (option.device_bytes > room.device || on_node > room.host ||
        option.server_bytes > room.server) {
      return kEndless;
    }
    const double share = static_cast<double>(option.ranks()) / menu.ranks;
    const double coarseness =
        std::max(0.0, option.lookup_seconds - (recipe.grain * usual.lookup_seconds)) +
        std::max(0.0, option.exchange_seconds - (recipe.grain * usual.exchange_seconds));
    const double bulk = std::max(0.0, option.device_bytes - (recipe.grain * room.device));
    const double seconds = option.lookup_seconds + option.exchange_seconds;
    const double rent = (rents.device * option.device_bytes) + (rents.host * option.host_bytes);
    // Other tiers are for what devices cannot hold, so they lose to any device while rent is free.
    if (rents.device == 0 && option.cut.tier != Tier::kDevice) return 1 / kLowestRent;
    return (share * (seconds + rent)) + (rents.server * option.server_bytes) +
           ((1 - share) * (coarseness + (rents.device * bulk))) +
           (recipe.is_plain && option.span > 1 ? menu.latencies[option.route] + seconds : 0);
  }

  Selection at(const Rents& rents) const {
    throw_if_stopped(stop);
    Selection chosen{.lookup_seconds = 0, .exchange_seconds = 0};
    chosen.options.reserve(menu.options.size());
    for (const std::vector<Option>& options : menu.options) {
      std::pair<double, int> best = {kEndless, 0};
      for (int index = 0; index < count(options); ++index) {
        best = std::min(best, {charge(options[index], rents), index});
      }
      const Option& option = options[best.second];
      const double share = static_cast<double>(option.ranks()) / menu.ranks;
      chosen.options.push_back(best.second);
      chosen.lookup_seconds += share * option.lookup_seconds;
      chosen.exchange_seconds += share * option.exchange_seconds;
      chosen.device_bytes += share * option.device_bytes;
      chosen.host_bytes += share * option.host_bytes * menu.ranks_per_node;
      chosen.server_bytes += option.server_bytes;
    }
    return chosen;
  }

  // Sets the rent of each memory in turn, since one that sheds tables fills the others.
  Selection within_room() const {
    constexpr int kRounds = 3;
    Rents rents{.device = recipe.is_lean ? kHighestRent : kLowestRent};
    Selection chosen = at({.device = recipe.is_lean ? kHighestRent : 0});
    const auto settle = [&](double& rent, double Selection::* bytes, double most) {
      if (chosen.*bytes <= recipe.fill * most) return;
      double low = std::max(rent, kLowestRent);
      double high = kHighestRent;
      for (int step = 0; step < kRentSteps; ++step) {
        rent = std::sqrt(low * high);
        (at(rents).*bytes <= recipe.fill * most ? high : low) = rent;
      }
      rent = high;
      chosen = at(rents);
    };
    for (int round = 0; round < kRounds; ++round) {
      if (!recipe.is_lean) settle(rents.device, &Selection::device_bytes, room.device);
      if (menu.servers > 0) settle(rents.server, &Selection::server_bytes, room.server);
      settle(rents.host, &Selection::host_bytes, room.host);
    }
    return chosen;
  }
};

// Tables that load every rank alike come first, and then the largest pieces.
std::vector<int> seating_order(const Menu& menu, Room room, const Selection& chosen, bool packs) {
  std::vector<double> sizes;
  sizes.reserve(menu.options.size());
  const double seconds = std::max(chosen.lookup_seconds + chosen.exchange_seconds, kLowestRent);
  for (int table = 0; table < count(menu.options); ++table) {
    const Option& option = menu.options[table][chosen.options[table]];
    const double bulk = std::max(option.device_bytes / std::max(room.device, 1.0),
                                 option.host_bytes / std::max(room.host, 1.0));
    const double slowness = (option.lookup_seconds + option.exchange_seconds) / seconds;
    const double size = packs ? bulk : std::max(bulk, slowness);
    sizes.push_back(option.ranks() == menu.ranks ? kEndless : size);
  }
  std::vector<int> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int table) { return sizes[table]; });
  return order;
}

}  // namespace

std::vector<Recipe> all_recipes() {
  return {{.grain = 1},
          {.grain = 0.5},
          {.grain = 0.25, .fill = 0.98},
          {.grain = 0.1},
          {.grain = 0.5, .is_plain = true},
          {.grain = 0.5, .fill = 0.9},
          {.grain = 0.25, .packs = true},
          {.grain = 0, .packs = true},
          {.grain = 0.1, .packs = true, .is_lean = true},
          {.grain = 1, .packs = true, .is_lean = true}};
}

std::optional<Board> first_board(const Menu& menu, Room room, const Recipe& recipe,
                                 const std::stop_token& stop) {
  Selector selector{menu, room, recipe, {}, stop};
  selector.recipe.grain = 1;
  selector.usual = selector.within_room();
  selector.recipe = recipe;
  const Selection chosen = selector.within_room();

  Board board(menu, room);
  board.focus(kSeatingSharpness, chosen.lookup_seconds, chosen.exchange_seconds);
  for (const int table : seating_order(menu, room, chosen, recipe.packs)) {
    throw_if_stopped(stop);
    std::optional<Seat> seat = board.seat_for(table, chosen.options[table], recipe.packs);
    if (!seat) seat = board.best_seat(table);
    if (!seat) return std::nullopt;
    board.put(table, std::move(*seat));
  }
  return board;
}

}  // namespace shardplan::tables
