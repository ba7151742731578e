// First placements for the search to improve: choose each table's cut, then seat the largest first.
#pragma once

#include <optional>
#include <stop_token>
#include <vector>

#include "planner/placement/tables/board.h"

namespace shardplan::tables {

struct Recipe {
  double grain = 1;       // the largest piece wanted, as a share of what a rank has in all
  double fill = 1;        // the share of each kind of memory that the cuts may take together
  bool packs = false;     // seats by memory, not by time
  bool is_plain = false;  // prefers whole and column-wise tables, which share their collectives
  bool is_lean = false;   // takes the cuts that need least device memory, however slow
};

std::vector<Recipe> all_recipes();

// Nothing if some table found no room.
std::optional<Board> first_board(const Menu& menu, Room room, const Recipe& recipe,
                                 const std::stop_token& stop);

}  // namespace shardplan::tables
