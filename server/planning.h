// The answers to Plan and Estimate. They throw the core's errors.
#pragma once

#include <functional>
#include <stop_token>

#include "shardplan/v1/planning.pb.h"

namespace shardplan {

struct Plan;

// Throws BadInput if the answer would not fit a message of `most_bytes`.
void check_plan_size(const v1::Plan& answer, int64_t most_bytes);

// Every plan leaves through this. Throws std::logic_error, with the faults, if it has any.
v1::Plan validated_message(const Plan& plan, const std::stop_token& stop = {});

v1::Plan answer_plan(const v1::PlanRequest& request, const std::stop_token& stop = {},
                     const std::function<void(const v1::Progress&)>& on_progress = {});

v1::Plan answer_estimate(const v1::PlanRequest& request, const std::stop_token& stop = {});

}  // namespace shardplan
