// The plan as a Python module: its tables, and the functions that apply them to a network.
#pragma once

#include <string>
#include <vector>

#include "planner/export/mindspore/limits.h"
#include "planner/export/mindspore/primitives.h"

namespace shardplan {

std::string mindspore_module(const Plan& plan, const std::vector<ShardedPrimitive>& primitives,
                             const ParameterSharding& sharding);

}  // namespace shardplan
