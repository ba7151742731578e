// Finding a placement of every table.
#pragma once

#include <stop_token>

#include "planner/placement/tables/placement.h"

namespace shardplan::tables {

// The fastest placement found that fits and keeps the pins; the same on any number of threads
// (0: one per core). One up to 10% slower is preferred if it evens out the lookups.
// Throws NoSolution, saying how much memory is short, if it finds none.
Placement place_tables(const Problem& problem, int threads = 1, const std::stop_token& stop = {});

}  // namespace shardplan::tables
