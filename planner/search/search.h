// The ways to get a plan. Each gives the same plan for the same request, on any number of threads.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>

#include "planner/plan/plan.h"
#include "planner/search/effort.h"
#include "planner/search/pins.h"
#include "planner/solver/problem.h"

namespace shardplan {

// Counted in meshes and settings, which are looked into or ruled out. Each may lead to more.
struct Progress {
  int64_t total = 0;
  int64_t bounded = 0;  // of those done, the meshes
  int64_t done = 0;
  std::optional<double> best_step_seconds;
};

struct SearchOptions {
  int threads = 0;  // 0: one per core
  std::stop_token stop;
  std::function<void(const Progress&)> on_progress;  // from any thread, one call at a time
  // Once, at the end, with the problem that the plan's proof is about.
  std::function<void(const solver::Problem&)> on_problem;
  // No new piece of the search starts past this. A plan that was cut short says so in its warnings.
  int64_t work_limit = kMaxSearchWork;
};

// The fastest plan found that fits. Throws NoSolution, with the leanest plan's needs, if none does.
Plan find_plan(const Graph& graph, const Job& job, const Pins& pins,
               const SearchOptions& options = {});

// The classic layout with the pinned degrees, whether or not it fits. Degrees that are not pinned
// are 1 or off, as far as a target allows, except that dp takes the remaining devices.
Plan classic_plan(const Graph& graph, const Job& job, const Pins& pins,
                  const std::stop_token& stop = {});

// A random valid plan within the pins, whether or not it fits, for testing a frontend.
Plan sample_plan(const Graph& graph, const Job& job, const Pins& pins, uint64_t seed,
                 const std::stop_token& stop = {});

}  // namespace shardplan
