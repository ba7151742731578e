#include "planner/export/trainers/role_axes.h"

#include <algorithm>
#include <string_view>

#include "planner/export/inexpressible.h"

namespace shardplan {
namespace {

AxisSet axes_in_role(const Plan& plan, std::string_view name) {
  AxisSet axes;
  for (const AxisRole& role : plan.roles) {
    if (role.name != name) continue;
    for (const AxisId axis : role.axes) {
      if (plan.device_matrix.axes[axis].size > 1) axes.insert(axis);
    }
  }
  return axes;
}

void check_rank_order(const Plan& plan) {
  const DeviceMatrix& matrix = plan.device_matrix;
  for (int position = 0; position < count(matrix.devices); ++position) {
    if (matrix.devices[position] == position) continue;
    cannot_express("its ranks are in order, but the plan has rank {} at position {}",
                   matrix.devices[position], position);
  }
  std::vector<AxisId> order;
  int64_t devices = 1;
  for (const std::string_view role : {"pp", "dp", "cp", "tp"}) {
    for (const AxisId axis : axes_in_role(plan, role)) {
      order.push_back(axis);
      devices *= matrix.axes[axis].size;
    }
  }
  if (!std::ranges::is_sorted(order) || devices != device_count(matrix)) {
    cannot_express("its rank order is pp, dp, cp, tp, but the plan's is {}", to_text(matrix));
  }
}

}  // namespace

RoleAxes trainer_axes(const Plan& plan) {
  check_rank_order(plan);
  RoleAxes axes = {.dp = axes_in_role(plan, "dp"),
                   .ep = axes_in_role(plan, "ep"),
                   .cp = axes_in_role(plan, "cp"),
                   .tp = axes_in_role(plan, "tp")};
  if (!axes.ep.empty() && !axes.cp.empty()) {
    cannot_express(
        "its expert groups run across cp, but the plan's keep to one cp rank ({}); ep needs cp 1",
        to_text(plan.device_matrix));
  }
  axes.zero = axes.dp | axes.cp;
  if (plan.degrees.shard_degree < group_size(plan.device_matrix, axes.dp)) {
    axes.zero = axes.zero - AxisSet{*axes.dp.begin()};
  }
  return axes;
}

}  // namespace shardplan
