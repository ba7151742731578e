// Known devices with their usual links. docs/clusters.md gives the source of each figure.
#pragma once

#include <string_view>

#include "planner/cost/cluster.h"

namespace shardplan {

// A cluster of one such device, named in any letter case. Throws BadInput for an unknown name.
Cluster find_preset(std::string_view name);

// Typical efficiencies and delays, for a device of which only the data sheet is known. Its rates
// and its memory are zero.
Cluster blank_preset();

}  // namespace shardplan
