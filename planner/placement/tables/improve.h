// Local search over cuts and owners.
#pragma once

#include <cstdint>
#include <stop_token>

#include "planner/placement/tables/board.h"

namespace shardplan::tables {

// Takes each table off in turn and gives it its best seat. Never slower than `board`.
Board reseated(Board board, const std::stop_token& stop);

// Again and again takes a few tables off, one of them from a slowest rank, and seats them anew.
// `work` counts ranks looked at. Never slower than `board`.
Board improved(Board board, int64_t work, uint64_t seed, const std::stop_token& stop);

}  // namespace shardplan::tables
