// One form for graphs that compute the same thing. See docs/canonical.md.
#pragma once

#include <stop_token>

#include "planner/graph/graph.h"

namespace shardplan {

// The same computation, with what a framework spells out in small operators recognised as the large
// ones that the rules split well: `pow`, `mean`, `shift`, `rsqrt` and `mul` become `rms_norm`.
// Inputs, parameters and outputs keep their names. A second application changes nothing.
Graph canonical(const Graph& graph, const std::stop_token& stop = {});

// Likewise, and puts together what an exporter to ONNX takes apart, such as a linear layer and its
// bias. A captured graph has these apart only if its model runs them so.
Graph canonical_of_export(const Graph& graph, const std::stop_token& stop = {});

}  // namespace shardplan
