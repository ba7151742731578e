// A placement under construction, and the load that it puts on each rank.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "planner/placement/tables/menu.h"

namespace shardplan::tables {

struct Seat {
  int option = 0;
  std::vector<int> blocks;  // rising; block b begins at rank b * span
};

// The ranks' seconds in one phase of a step. The search lowers their power mean, which tends to
// their maximum as the power grows but, unlike it, also rewards relief for the second slowest.
// Powers are 2^sharpness, so only products and square roots are needed, which every machine
// rounds alike.
class Phase {
 public:
  explicit Phase(int ranks) : seconds_(ranks), powers_(ranks) {}

  // Powers are taken of seconds over `scale`, or over the longest if that is more.
  void focus(int sharpness, double scale);
  void add(int first, int ranks, double seconds);

  // What `add` would add to the sum of powers.
  double rise(int first, int ranks, double seconds) const;
  double sum() const;
  double mean(double sum) const;
  double scale() const { return scale_; }
  int slowest() const;
  double longest() const { return seconds_[slowest()]; }

 private:
  double power_of(double seconds) const;

  std::vector<double> seconds_;
  std::vector<double> powers_;
  int sharpness_ = 1;
  double scale_ = 1;
};

// Memory is never overfilled. It refers to the menu.
class Board {
 public:
  Board(const Menu& menu, Room room);

  const Menu& menu() const { return *menu_; }
  const std::vector<Seat>& seats() const { return seats_; }
  const Phase& lookups() const { return lookups_; }
  const Phase& exchanges() const { return exchanges_; }
  int64_t work() const { return work_; }

  // The seconds are those expected of a rank, where the board is still too empty to tell.
  void focus(int sharpness, double lookup_seconds = 0, double exchange_seconds = 0);

  void put(int table, Seat seat);
  Seat take(int table);
  bool holds(int table, int rank) const;

  // For a table that is not on the board: the blocks with room that slow the step least or, if
  // `emptiest`, that have most room.
  std::optional<Seat> seat_for(int table, int option, bool emptiest = false);

  // The same over all options. It leaves device memory only if no option has room there.
  std::optional<Seat> best_seat(int table);

  double step_seconds() const;
  double smooth_seconds() const;  // with power means for the maxima

 private:
  void load(const Option& option, const Seat& seat, int sign);
  bool has_room(const Option& option, int block) const;
  bool pick_blocks(const Option& option, bool emptiest);
  void keep_what_hosts_hold(const Option& option);
  Seat picked_seat(int option) const;
  double latency_seconds() const;

  const Menu* menu_;
  Room room_;
  std::vector<Seat> seats_;
  Phase lookups_;
  Phase exchanges_;
  std::vector<double> device_bytes_;
  std::vector<double> host_bytes_;  // of each node
  double server_bytes_ = 0;
  std::vector<int> route_users_;
  std::vector<std::pair<double, int>> picked_;  // scores and blocks, from pick_blocks
  int64_t work_ = 0;                            // ranks looked at
};

}  // namespace shardplan::tables
