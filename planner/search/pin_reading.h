// What pins say before any job or mesh is known.
#pragma once

#include "planner/search/pins.h"

namespace shardplan {

// Throws BadInput, naming the pin, if one has a value that no job allows.
void check_pin_ranges(const Pins& pins);

// Whether a layout pin's glob names this parameter, or this output of `writer`.
bool pin_fits(const Graph& graph, TensorId id, OperatorId writer, const std::string& glob);

}  // namespace shardplan
