// Finds the blocks that a graph repeats, by structure and never by name.
#pragma once

#include <span>
#include <stop_token>
#include <vector>

#include "planner/graph/graph.h"

namespace shardplan {

// `repeats` consecutive blocks of `length` operators each. They have the same kinds, attributes,
// shapes and wiring. Each reads only itself, the block before, parameters of its own, and tensors
// that all of them read; only the last is read from outside.
struct Run {
  OperatorId begin = 0;
  int length = 0;
  int repeats = 1;
  OperatorId end() const { return begin + (length * repeats); }
};

// Disjoint runs of two or more repeats, in order. Tensors with different `marks` (one per tensor,
// or none at all) count as different. A block has at least two weight matrices, so that a stack of
// equal layers can still alternate between two layouts.
std::vector<Run> find_repeats(const Graph& graph, std::span<const int> marks,
                              const std::stop_token& stop = {});

// The operators that write a tensor, and that read it first and last; kNoOperator where none does.
// An output of the graph is read last after the final operator.
struct Lifetime {
  OperatorId written = kNoOperator;
  OperatorId first_read = kNoOperator;
  OperatorId last_read = kNoOperator;
};
std::vector<Lifetime> lifetimes(const Graph& graph);

}  // namespace shardplan
