// A static memory plan: an offset for each buffer.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

#include "planner/placement/buffers/problem.h"

namespace shardplan {

constexpr int64_t kDefaultAllocationWork = 2'000'000'000;
constexpr int64_t kUnlimitedAllocationWork = int64_t{1} << 62;

struct AllocationOptions {
  // For the arena and the variables together. The first layout within it is the answer.
  std::optional<int64_t> capacity;
  int64_t work_budget = kDefaultAllocationWork;  // in steps of roughly a nanosecond
  std::optional<std::chrono::steady_clock::time_point> deadline;
  uint64_t seed = 0;
  std::stop_token stop;
};

struct Allocation {
  std::vector<int64_t> offsets;  // for each buffer, from the start of its region
  int64_t size = 0;              // of the arena
  int64_t lower_bound = 0;       // no arena is smaller
  int64_t live_load = 0;
  int64_t heuristic_size = 0;  // before any search
  int64_t variables_size = 0;
  int64_t work = 0;
  bool out_of_time = false;

  bool is_optimal() const { return size == lower_bound; }
  bool operator==(const Allocation&) const = default;
};

// The answer is validated, and is the same each time unless it is out of time. The heuristic runs
// once whatever the budget. Throws BadInput, and NoSolution if nothing within the capacity is
// found.
Allocation allocate(const BufferProblem& problem, const AllocationOptions& options = {});

}  // namespace shardplan
