// What a strategy means for one operator: for all its devices, and for one of them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "device_matrix/tensor_map.h"
#include "planner/export/operators/single_operator.h"
#include "planner/plan/strategy.h"

namespace shardplan {

struct ShardedOperand {
  Layout layout;
  std::optional<TensorMap> map;  // it names axes of size 1 too; nothing if a dimension has several
  AxisSet gathered;              // an input is joined along these before the operator runs
};

// The collective that completes the outputs.
struct ForwardReduction {
  StepKind kind = StepKind::kAllReduce;
  Reduction op = Reduction::kSum;
  AxisSet axes;
};

struct OperatorSharding {
  DeviceMatrix matrix;
  int64_t repeats = 1;
  OperatorLayouts kernel;               // as the operator reads and writes them
  std::vector<ShardedOperand> inputs;   // before any gather
  std::vector<ShardedOperand> outputs;  // after the reduction
  std::optional<ForwardReduction> reduction;
  std::vector<Exchange> statistics;
  AxisSet random_axes;
  int64_t loss_divisor = 1;  // how many devices hold each slice of output 0
};

// For 1 to kMaxDevices devices. `out_strategy` chooses between an all-reduce and a reduce-scatter.
// Throws BadInput, naming the operator, the numbers and what would work.
OperatorSharding shard_operator(const SingleOperator& single, const SplitCounts& strategy,
                                int64_t devices, const std::optional<Shape>& out_strategy = {});

struct RankSlice {
  std::vector<Range> ranges;  // by dimension
  Ranks mirror_group;         // the devices that hold the same
  Ranks gather_group;         // empty if it is not gathered
};

struct RankHalo {
  int dim = 0;
  int64_t position = 0;
  Halo halo;
  Ranks line;  // the devices along the dimension, by position
};

struct RankPart {
  std::vector<RankSlice> inputs;
  std::vector<RankSlice> outputs;
  int64_t index_offset = 0;     // what it subtracts from the indices that it looks up
  std::vector<RankHalo> halos;  // one for each window, split or not
};

// Throws BadInput for a rank that is not in the matrix.
RankPart part_of(const SingleOperator& single, const OperatorSharding& sharding, Rank rank);

}  // namespace shardplan
