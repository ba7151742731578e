#include "planner/verify/verify.h"

#include <algorithm>

#include <fmt/core.h>

#include "planner/verify/shrink/shrink.h"
#include "planner/verify/validate.h"

namespace shardplan {
namespace {

// A unit of work takes about a nanosecond. Below the first, a plan is simulated as it is. Above the
// second, even shrunk, it is not at all.
constexpr double kQuickWork = 2e8;
constexpr double kMostWork = 5e9;
constexpr int64_t kMostSimulatedDevices = 64;

bool is_within(const Plan& plan, double work) {
  return device_count(plan.device_matrix) <= kMostSimulatedDevices && simulation_work(plan) <= work;
}

int64_t largest_tensor(const Graph& graph) {
  int64_t largest = 0;
  for (const Tensor& tensor : graph.tensors) largest = std::max(largest, product(tensor.shape));
  return largest;
}

std::string what_shrank(const Plan& plan, const Plan& small) {
  return fmt::format(
      "simulated {} of {} blocks, on the mesh {} for {}, with tensors of up to {} elements for {}",
      small.stages.front().blocks.size(), plan.stages.front().blocks.size(),
      to_text(small.device_matrix), to_text(plan.device_matrix), largest_tensor(small.graph),
      largest_tensor(plan.graph));
}

// The first of these that is quick, or else the least work: the plan with fewer repeats; with
// smaller tensors too; with smaller axes too.
Plan small_version(const Plan& plan) {
  const Plan shorter = with_fewer_repeats(plan);
  Plan small = shorter;
  for (const bool shrink_axes : {false, true}) {
    if (is_within(small, kQuickWork)) break;
    if (std::optional<Plan> smaller = with_smaller_sizes(shorter, shrink_axes))
      small = std::move(*smaller);
  }
  return small;
}

}  // namespace

Verification verify(const Plan& plan, uint64_t seed, const std::stop_token& stop) {
  Verification verification = {.faults = plan_faults(plan)};
  if (!verification.faults.empty()) return verification;
  const bool as_it_is = is_within(plan, kQuickWork);
  const Plan small = as_it_is ? plan : small_version(plan);
  if (!is_within(small, kMostWork)) {
    verification.notes.emplace_back(
        "not simulated: its layouts or operators do not let it shrink to what runs in seconds");
    return verification;
  }
  verification.notes.push_back(as_it_is ? "simulated at full size" : what_shrank(plan, small));
  verification.faults = verification.simulation.emplace(simulate(small, seed, stop)).faults;
  return verification;
}

}  // namespace shardplan
