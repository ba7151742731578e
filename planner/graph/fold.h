// A graph with each repeated block written once, so that planning does not grow with depth.
#pragma once

#include <span>
#include <stop_token>
#include <vector>

#include "planner/graph/graph.h"
#include "planner/graph/repeats.h"

namespace shardplan {

// Operators [begin, end) of a folded graph. They stand for `repeats` consecutive blocks of the
// whole graph, the first of which starts at `origin`.
struct Segment {
  OperatorId begin = 0;
  OperatorId end = 0;
  int repeats = 1;
  OperatorId origin = 0;
};

// In every repeat but the first, this operand is `previous`, as the repeat before wrote it.
struct Carry {
  OperatorId op = 0;
  int input = 0;
  TensorId previous = 0;
};

struct FoldedGraph {
  Graph graph;                    // valid in itself: the model with one repeat of each block
  std::vector<Segment> segments;  // they cover its operators, in order
  std::vector<Carry> carries;
  std::vector<int> copies;  // for each of its tensors, how many of the whole graph's it stands for
};

struct Folding {
  FoldedGraph folded;
  std::vector<TensorId> stand_ins;  // for each tensor of the whole graph
};

// `marks` are as for find_repeats. A long stretch that does not repeat is cut into several
// segments, at narrow places, so that its weights can be gathered and its activations dropped in
// pieces.
Folding fold(const Graph& graph, std::span<const int> marks = {}, const std::stop_token& stop = {});

// Folds along runs that are known already, and that cover the graph in order.
Folding fold_along(const Graph& graph, std::span<const Run> runs, const std::stop_token& stop = {});

}  // namespace shardplan
