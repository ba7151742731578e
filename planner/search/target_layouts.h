// The layouts that a target can run.
#pragma once

#include "planner/plan/setting.h"
#include "planner/plan/strategy.h"
#include "planner/search/target_limits.h"

namespace shardplan {

bool can_run(const TargetLimits& limits, const Model& model, OperatorId op,
             const OperatorLayouts& layouts);

// Whether ZeRO may hold a parameter as `sharded` that is used as `used`.
bool can_shard(const TargetLimits& limits, const Mesh& mesh, const Tensor& parameter,
               const Layout& used, const Layout& sharded);

// Whether a tensor may be in this layout at all.
bool can_hold(const TargetLimits& limits, const Tensor& tensor, const Layout& layout);

}  // namespace shardplan
