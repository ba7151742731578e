// A plan's operators as MindSpore's primitives.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/export/mindspore/strategy_file.h"
#include "planner/plan/plan.h"

namespace shardplan {

struct ShardedPrimitive {
  std::string name;       // the operator's; its bias is added by "NAME/bias"
  std::string primitive;  // empty if MindSpore has none with these inputs
  int stage = 0;          // a position along the pipeline axis
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;  // once any pending sum is settled
  std::optional<TensorId> first_parameter;
  // Whether MindSpore, given only the counts, puts each shard on the plan's device.
  bool counts_suffice = false;
};

// In the plan's order. Reshapes take no strategy, and are left out. A linear layer is a MatMul over
// the flattened batch, as in nn.Dense, or a BatchMatMul if its splits do not survive flattening.
std::vector<ShardedPrimitive> sharded_primitives(const Plan& plan);

IntegerLists counts_of(const std::vector<Layout>& layouts);

int64_t devices_in_stage(const Plan& plan);

}  // namespace shardplan
