// The unsharded graph, forward and backward: what a plan must compute.
#pragma once

#include <stop_token>

#include "planner/graph/graph.h"
#include "planner/verify/simulator/seeded_data.h"

namespace shardplan::numeric {

// Both are by tensor. A gradient that nothing reaches is zero.
struct Reference {
  Arrays values;
  Arrays gradients;
};

// `noise` is by operator, for those that draw random numbers.
Reference run_unsharded(const Graph& graph, const SeededData& data, const Arrays& noise,
                        const std::stop_token& stop = {});

}  // namespace shardplan::numeric
