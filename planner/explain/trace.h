// The predicted step in the Trace Event format, which Perfetto and Chrome open.
#pragma once

#include <stop_token>
#include <string>

#include "planner/explain/breakdown.h"
#include "planner/explain/step_timeline.h"

namespace shardplan {

// A process for each pipeline position, with a thread for each stream and a counter for each kind
// of memory. Turns hold blocks, and blocks hold operators and collectives: in as many of the first
// and last micro-batches as keep the file small.
std::string trace_json(const Plan& plan, const Decisions& decisions, const Breakdown& breakdown,
                       const StepTimeline& timeline, const std::stop_token& stop = {});

}  // namespace shardplan
