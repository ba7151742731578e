// A plan's roles, as sets of axes.
#pragma once

#include "planner/plan/plan.h"

namespace shardplan {

// Axes of one device are left out, as they are in layouts.
struct RoleAxes {
  AxisSet dp;
  AxisSet ep;
  AxisSet cp;
  AxisSet tp;
  AxisSet zero;  // what ZeRO splits over, if it is on
};

// Throws NoSolution unless the ranks count along tp first, then cp, dp and pp, and unless the
// experts' groups are those that Megatron and torchtitan make.
RoleAxes trainer_axes(const Plan& plan);

}  // namespace shardplan
