// The plan that a request brings, as a file or as a message.
#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "planner/plan/plan.h"
#include "shardplan/v1/planning.pb.h"
#include "shardplan/v1/summary.pb.h"

namespace shardplan {

struct SavedPlan {
  Plan plan;  // valid
  v1::Pins pins;
  std::vector<int> batch_dims;
  std::vector<std::string> notes;  // of its reading
};

// From whichever is not null. Throws BadInput, listing the faults, unless the validator accepts it.
SavedPlan read_saved_plan(const v1::File* file, const v1::Plan* message,
                          const std::stop_token& stop);

template <typename Request>
SavedPlan saved_plan_of(const Request& request, const std::stop_token& stop) {
  return read_saved_plan(request.has_file() ? &request.file() : nullptr,
                         request.has_plan() ? &request.plan() : nullptr, stop);
}

// Prices it by today's cost model: on its own cluster and under its own limit, but for what these
// say. Warnings about the cluster join its notes.
void reprice(SavedPlan& saved, const v1::ClusterSource& cluster,
             std::optional<int64_t> memory_limit_bytes, const std::stop_token& stop);

v1::PlanSummary summary_of(const Plan& plan, const std::stop_token& stop);

}  // namespace shardplan
