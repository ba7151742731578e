// Visits all of a plan's steps or layouts, each with the tensor that it belongs to.
#pragma once

#include <functional>

#include "planner/plan/plan.h"

namespace shardplan {

void visit_steps(Plan& plan, const std::function<void(TensorId, Step&)>& visit);

// Those of the steps too.
void visit_layouts(Plan& plan, const std::function<void(TensorId, Layout&)>& visit);

}  // namespace shardplan
