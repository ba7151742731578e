// One rank's training step as buffers with lifetimes, for a static memory plan.
#pragma once

#include <stop_token>

#include "planner/placement/buffers/problem.h"
#include "planner/plan/plan.h"

namespace shardplan {

// The variables are the rank's weights, gradients, optimizer state and inputs. The other buffers
// are all that its kernels and collectives write, with those of a bucket adjacent. Without a
// pipeline they are one micro-batch's, since each uses the same offsets; with one, the whole
// schedule's. The plan must be valid. Throws BadInput for an unknown rank, or past the limit.
BufferProblem step_buffers(const Plan& plan, Rank rank, const std::stop_token& stop = {});

}  // namespace shardplan
