// A graph with all the micro-batches of a step in one batch.
#pragma once

#include <cstdint>
#include <vector>

#include "planner/graph/graph.h"
#include "planner/verify/simulator/kernels/array.h"

namespace shardplan::numeric {

struct WholeStep {
  Graph graph;
  int micro_batches = 1;
  // By tensor, then dimension: the micro-batches take turns along it, with so many indices each.
  // It is 0 for a dimension without the batch.
  std::vector<Shape> turns;
};

// `graph` is sized for one micro-batch. Throws BadInput if it is not valid, or cannot take a longer
// batch. A batch of one sample cannot be traced, so it is taken to lead every reshaped tensor;
// where that does not work out, the step gets one micro-batch.
WholeStep whole_step(const Graph& graph, int micro_batches);

// Whether micro-batches have different parts of the tensor. Otherwise all read the same, or add up
// to it.
bool has_batch(const WholeStep& step, TensorId tensor);

// Where a region of one micro-batch's tensor lies in the whole step's.
Region region_in_step(const WholeStep& step, TensorId tensor, int micro_batch, Region region);

}  // namespace shardplan::numeric
