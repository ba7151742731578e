// A plan's degrees and predictions as messages.
#pragma once

#include "planner/plan/plan.h"
#include "shardplan/v1/plan.pb.h"

namespace shardplan {

v1::Degrees to_message(const Degrees& degrees);
v1::TimeBreakdown to_message(const TimeBreakdown& time);
v1::MemoryBreakdown to_message(const MemoryBreakdown& memory);
v1::Estimate to_message(const Estimate& estimate);

}  // namespace shardplan
