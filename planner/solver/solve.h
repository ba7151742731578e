// The solver's one entry point. docs/solver.md gives the method and its limits.
#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

#include "planner/solver/problem.h"

namespace shardplan::solver {

// Each is exact: switching one off changes the work, never the least cost.
struct Reductions {
  bool parallel_edges = true;   // add up edges that join the same two nodes
  bool arc_consistency = true;  // drop options that no option of some neighbour allows
  bool single_options = true;   // fold nodes with one option left into their neighbours
  bool one_to_one = true;       // merge nodes whose options pair off
  bool dominance = true;        // drop options that another matches in cost and in memory
  bool time_points = true;      // check memory only where the limit can bind
};

struct Options {
  // Counted in table entries visited, not in seconds, so that an answer is the same on any machine.
  // The cheapest and the leanest assignment are tried whatever the budget.
  int64_t work_budget = 200'000'000;
  // Stop once the cost is proven within this fraction of the least.
  double tolerated_gap = 0;
  std::stop_token stop;
  Reductions reductions;
  // The most entries that one step of elimination may range over; larger steps are approximated.
  int64_t table_limit = int64_t{1} << 22;
};

enum class Outcome : uint8_t {
  kOptimal,     // cost == lower_bound
  kFeasible,    // the budget or the tolerated gap ended the search
  kInfeasible,  // proven: every choice is forbidden or over the limit
  kUnknown,     // the budget ended before any answer
};

struct Solution {
  Outcome outcome = Outcome::kUnknown;
  std::vector<int> choices;  // one option per node; empty without an answer
  Cost cost = 0;
  Cost lower_bound = 0;
  int64_t peak_usage = 0;  // saturates at the largest int64_t
};

// Throws BadInput for a malformed problem, and Cancelled once `options.stop` is requested.
Solution solve(const Problem& problem, const Options& options = {});

}  // namespace shardplan::solver
