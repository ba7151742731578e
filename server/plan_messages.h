// A plan as a message, and back.
#pragma once

#include "planner/plan/plan.h"
#include "shardplan/v1/plan.pb.h"

namespace shardplan {

// Adds what a client cannot derive without the planner: the fingerprint, shard shapes and counts.
v1::Plan to_message(const Plan& plan);

// Ignores those additions. Throws BadInput for a name, layout or index that refers to nothing;
// whether the plan is right is not checked.
Plan from_message(const v1::Plan& message);

}  // namespace shardplan
