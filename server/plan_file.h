// Reading a saved plan.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "planner/plan/plan.h"
#include "shardplan/v1/plan.pb.h"

namespace shardplan {

// Throws BadInput, naming the place, if the file is malformed. A note names any keys that it
// ignores. Whether the plan is right is not checked.
v1::Plan parse_plan_file(const std::string& content, const std::stop_token& stop,
                         std::vector<std::string>& warnings);

// Throws BadInput, listing the faults, unless the validator accepts the plan.
Plan valid_plan(const v1::Plan& message, const std::stop_token& stop);

}  // namespace shardplan
