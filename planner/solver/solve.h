// The solver's one entry point. docs/solver.md gives the method and its limits.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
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
  bool many_to_one = true;      // merge a node into a neighbour whose every option decides it
  bool leaves = true;           // merge a node with one edge, if its best reply is also its leanest
  bool separable_edges = true;  // turn an edge whose ends do not interact into costs of those ends
  bool dominance = true;        // drop options that another matches in cost and in memory
  bool time_points = true;      // check memory only where the limit can bind
};

enum class Outcome : uint8_t {
  kOptimal,     // cost == lower_bound
  kFeasible,    // the budget, the deadline or the tolerated gap ended the search
  kInfeasible,  // proven: every choice is forbidden or over the limit
  kUnknown,     // the search ended before any answer
};

struct Solution {
  Outcome outcome = Outcome::kUnknown;
  std::vector<int> choices;  // one option per node; empty without an answer
  Wide cost = 0;
  Wide lower_bound = 0;
  int64_t peak_usage = 0;         // saturates at the largest int64_t
  int64_t forbidden_entries = 0;  // among those chosen; only ever as a last resort
  int64_t work = 0;
  bool out_of_time = false;  // the deadline ended the search, so another run may differ
};

// Work is counted in table entries visited, or their like, and not in seconds. A core does about a
// thousand million a second.
constexpr int64_t kDefaultWork = 10'000'000'000;
constexpr int64_t kUnlimitedWork = int64_t{1} << 60;

// Each search has working memory of its own.
constexpr int kMostSearches = 64;

struct Options {
  // The same problem and options give the same answer on any machine, unless the deadline comes.
  int64_t work_budget = kDefaultWork;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  // Stop once the cost is proven within this fraction of the least.
  double tolerated_gap = 0;
  // Where nothing else fits, choose forbidden entries and count them at their value, as the contest
  // does. Then there is always an answer, or else NoSolution says where memory is short.
  bool last_resort = false;

  // So many searches run side by side and share what they find. Both change the answer.
  int searches = 2;
  uint64_t seed = 0;
  int threads = 1;  // 0: one per core. Never changes the answer; more than `searches` gain nothing.

  std::stop_token stop;
  // Gets the first answer, then better answers and bounds. From any thread, one call at a time.
  std::function<void(const Solution&)> on_progress;

  Reductions reductions;
  // The most entries that one step of elimination may range over.
  int64_t table_limit = int64_t{1} << 22;
};

// Throws BadInput for a malformed problem, and Cancelled once `options.stop` is requested.
Solution solve(const Problem& problem, const Options& options = {});

}  // namespace shardplan::solver
