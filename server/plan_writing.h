// Writing a plan for a caller who may leave.
#pragma once

#include <stop_token>

#include "server/plan_messages.h"

namespace shardplan {

// As to_message(plan). Throws Cancelled.
v1::Plan to_message(const Plan& plan, const std::stop_token& stop);

}  // namespace shardplan
