// A plan's breakdown and its timeline as messages.
#pragma once

#include <stop_token>

#include "planner/explain/breakdown.h"
#include "planner/explain/step_timeline.h"
#include "shardplan/v1/explain.pb.h"

namespace shardplan {

// Its traffic, positions and blocks.
v1::Explanation to_message(const Breakdown& breakdown, const Decisions& decisions,
                           const std::stop_token& stop);

v1::Timeline to_message(const StepTimeline& timeline, int64_t micro_batches);

}  // namespace shardplan
