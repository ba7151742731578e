#include "planner/verify/verify.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/errors.h"
#include "base/text.h"
#include "planner/verify/shrink/shrink.h"
#include "planner/verify/validate.h"

namespace shardplan {
namespace {

// A unit of work takes a few nanoseconds at most. Below the first, a plan is simulated as it is.
// Above the second, even shrunk, it is not at all.
constexpr double kQuickWork = 2e8;
constexpr double kMostWork = 1e9;
constexpr int64_t kMostSimulatedDevices = 256;  // in a stage
constexpr double kMostSimulatedElements = 4e7;  // as if every device held every tensor whole

bool is_within(const Plan& plan, double work) {
  const int64_t devices = stage_devices(plan);
  double elements = 0;
  for (const Tensor& tensor : plan.graph.tensors)
    elements += static_cast<double>(product(tensor.shape));
  return devices <= kMostSimulatedDevices &&
         elements * static_cast<double>(devices) <= kMostSimulatedElements &&
         simulation_work(plan) <= work;
}

const Tensor& largest_tensor(const Graph& graph) {
  return *std::ranges::max_element(graph.tensors, {},
                                   [](const Tensor& tensor) { return product(tensor.shape); });
}

int block_count(const Plan& plan) {
  int blocks = 0;
  for (const Stage& stage : plan.stages) blocks += count(stage.blocks);
  return blocks;
}

std::string what_shrank(const Plan& plan, const Plan& small) {
  const std::string stages =
      count(plan.stages) == 1
          ? ""
          : fmt::format(" in {} of {} stages", small.stages.size(), plan.stages.size());
  const std::string real_mesh = to_text(plan.device_matrix);
  std::string mesh = to_text(small.device_matrix);
  if (mesh != real_mesh) mesh += " for " + real_mesh;
  return fmt::format(
      "simulated {} of {} blocks{}, on the mesh {}, with tensors of up to {} elements for {}",
      block_count(small), block_count(plan), stages, mesh,
      product(largest_tensor(small.graph).shape), product(largest_tensor(plan.graph).shape));
}

// The first of these that is quick, or else the least work: the plan with fewer repeats; with
// smaller tensors too; with smaller axes too.
Plan small_version(const Plan& plan, const std::stop_token& stop) {
  const Plan shorter = with_fewer_repeats(plan);
  Plan small = shorter;
  for (const bool shrink_axes : {false, true}) {
    throw_if_stopped(stop);
    if (is_within(small, kQuickWork)) break;
    if (std::optional<Plan> smaller = with_smaller_sizes(shorter, shrink_axes))
      small = std::move(*smaller);
  }
  return small;
}

}  // namespace

Verification verify(const Plan& plan, uint64_t seed, const std::stop_token& stop) {
  Verification verification = {.faults = plan_faults(plan, stop)};
  if (!verification.faults.empty()) return verification;
  const bool as_it_is = is_within(plan, kQuickWork);
  const Plan small = as_it_is ? plan : small_version(plan, stop);
  if (!is_within(small, kMostWork)) {
    const Tensor& largest = largest_tensor(small.graph);
    verification.notes.push_back(fmt::format(
        "not simulated: it shrinks no further than {} devices, with {} of {}, which would not run "
        "in seconds",
        device_count(small.device_matrix), in_quotes(largest.name), shape_text(largest.shape)));
    return verification;
  }
  verification.notes.push_back(as_it_is ? "simulated at full size" : what_shrank(plan, small));
  verification.faults = verification.simulation.emplace(simulate(small, seed, stop)).faults;
  return verification;
}

}  // namespace shardplan
