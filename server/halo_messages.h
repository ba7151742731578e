// Halos as messages.
#pragma once

#include "planner/plan/plan.h"
#include "shardplan/v1/halo.pb.h"

namespace shardplan {

v1::Halo to_message(const Halo& halo, int dim, int64_t position);

// With every position's part, which a client cannot derive without the planner.
v1::HaloExchange to_message(const HaloExchange& exchange, const DeviceMatrix& matrix);

}  // namespace shardplan
