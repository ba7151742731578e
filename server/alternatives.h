// The parts of an explanation that say what a plan could have been. It throws the core's errors.
#pragma once

#include <stop_token>

#include "planner/explain/decisions.h"
#include "server/saved_plan.h"
#include "shardplan/v1/explain.pb.h"

namespace shardplan {

// Adds those that the request asks for. A page needs the runners-up.
void add_alternatives(const v1::ExplainRequest& request, const SavedPlan& saved,
                      const Decisions& decisions, const std::stop_token& stop,
                      v1::Explanation& explanation);

}  // namespace shardplan
