// Checks a plan from its graph, its rules and its own text alone. It shares no logic with the
// search.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "planner/plan/plan.h"

namespace shardplan {

// What is wrong with the plan, each fault with its place; empty if nothing is. Any Plan value may
// be given, however damaged. It stops after a few dozen faults.
std::vector<std::string> plan_faults(const Plan& plan, const std::stop_token& stop = {});

}  // namespace shardplan
