// One operator outside any graph, and the split counts that MindSpore calls its strategy.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "device_matrix/shards.h"
#include "planner/rules/call.h"
#include "planner/rules/rule.h"

namespace shardplan {

// One shard of a table whose rows the caller divided.
struct ManualShard {
  Range rows;
  int64_t index_offset = 0;
};

struct SingleOperator {
  Operator op;  // named as it was asked for, and of one of our kinds
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  Rule rule;
  // For each factor, the one whose split it shares. That is itself, except that a window's input
  // follows its output.
  std::vector<FactorId> leaders;
  std::vector<ManualShard> manual_shards;  // of input 0; their factor follows the indices' last
};

Call call_of(const SingleOperator& single);

// For each input, into how many contiguous blocks each dimension is split.
using SplitCounts = std::vector<Shape>;

// The same for each factor, by its id.
using FactorCounts = std::vector<int64_t>;

// Only leaders have counts above 1. Throws BadInput unless the inputs agree on every factor and the
// counts' product divides `devices`.
FactorCounts factor_counts(const SingleOperator& single, const SplitCounts& strategy,
                           int64_t devices);

// The reverse.
SplitCounts split_counts(const SingleOperator& single, const FactorCounts& counts);

// How an operator's work lies on a device matrix.
struct Arrangement {
  // An input's dimension that arrives split along an axis, though the operator needs all of it.
  struct Gathered {
    int input = 0;
    int dim = 0;
    AxisId axis = 0;
  };

  std::vector<int64_t> sizes;               // of the axes, which may be 1
  std::vector<std::optional<AxisId>> axes;  // of the leaders, by factor
  int64_t repeats = 1;                      // the size of an axis that no factor has
  std::vector<Gathered> gathered;
  std::optional<int> scattered_dim;  // of output 0, if a sum ends in a reduce-scatter
};

}  // namespace shardplan
