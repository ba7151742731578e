// A plan as a message, and back.
#pragma once

#include "planner/plan/plan.h"
#include "shardplan/v1/plan.pb.h"

namespace shardplan {

// Adds what a client cannot derive without the planner: the fingerprint, shard shapes, counts and
// each shard's halo.
v1::Plan to_message(const Plan& plan);

// Ignores those additions. Throws BadInput for a name, layout or index that refers to nothing;
// whether the plan is right is not checked.
Plan from_message(const v1::Plan& message);

// Parts of a plan that other answers have too.
v1::DeviceMatrix to_message(const DeviceMatrix& matrix);
v1::Step to_message(const Step& step, const DeviceMatrix& matrix);
v1::Exchange to_message(const Exchange& exchange, const DeviceMatrix& matrix);

}  // namespace shardplan
