#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

#include "planner/solver/problem.h"

namespace shardplan::solver {

struct Options {
  // Counted in table entries visited, not in seconds, so that an answer is the same on any machine.
  int64_t work_budget = 200'000'000;
  // Stop once the cost is proven within this fraction of the least.
  double tolerated_gap = 0;
  std::stop_token stop;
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
  int64_t peak_usage = 0;
};

// Throws BadInput for a malformed problem, and Cancelled once `options.stop` is requested.
Solution solve(const Problem& problem, const Options& options = {});

}  // namespace shardplan::solver
