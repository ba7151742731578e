// Reading a saved plan.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "shardplan/v1/plan.pb.h"

namespace shardplan {

// Throws BadInput, naming the place, if the file is malformed. A note names any keys that it
// ignores. Whether the plan is right is not checked.
v1::Plan parse_plan_file(const std::string& content, const std::stop_token& stop,
                         std::vector<std::string>& notes);

}  // namespace shardplan
