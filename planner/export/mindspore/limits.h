// What MindSpore's auto-parallel can express. Both functions throw NoSolution, naming the part.
#pragma once

#include <cstdint>
#include <vector>

#include "planner/plan/plan.h"

namespace shardplan {

// The devices, the batch and the operators.
void check_mindspore_operators(const Plan& plan);

struct ShardedParameter {
  TensorId tensor = 0;
  Layout layout;            // as its readers take it
  int64_t shard_size = 1;   // the devices that the optimizer divides each slice among
  std::vector<int> stages;  // positions along the pipeline axis, rising
};

// MindSpore has one setting for the whole network, which a parameter can only opt out of.
struct ParameterSharding {
  std::vector<ShardedParameter> parameters;
  int level = 0;            // the ZeRO stage
  int64_t shard_size = -1;  // at most; -1 for all holders of a slice
};

ParameterSharding mindspore_parameters(const Plan& plan);

}  // namespace shardplan
