// Whether a plan's layouts are those that Megatron and torchtitan build into their models. The
// layouts themselves are read: `Plan::classic` also asks for equal stages, which these do not need.
#pragma once

#include <cstdint>

#include "planner/export/trainers/role_axes.h"

namespace shardplan {

enum class ContextExchange : uint8_t {
  kNone,
  kGather,    // queries stay split, and keys and values are gathered
  kAllToAll,  // the sequence is traded for heads
};

// Both throw NoSolution, naming the first operator or parameter that differs.
ContextExchange check_classic_operators(const Plan& plan, const RoleAxes& axes);
// Returns the ZeRO stage.
int check_classic_storage(const Plan& plan, const RoleAxes& axes);

}  // namespace shardplan
