// A plan's parameters as PyTorch's DTensors, for those who shard a model by hand.
#pragma once

#include "planner/export/export.h"

namespace shardplan {

// JSON: the DeviceMesh, and for each stage its parameters' placements. Throws NoSolution, naming
// the parameter, for a layout that DTensor would deal out or gather otherwise than the plan does.
Export export_placements(const Plan& plan);

}  // namespace shardplan
