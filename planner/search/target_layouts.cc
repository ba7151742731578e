#include "planner/search/target_layouts.h"

#include <algorithm>
#include <span>

#include "device_matrix/shards.h"

namespace shardplan {
namespace {

// A leading local cut becomes a dimension of a view. Any other order of axes is a strided shard.
bool is_dtensor_dim(int64_t length, const Cuts& cuts) {
  const auto along_axes = std::span(cuts).subspan(!cuts.empty() && cuts[0].is_local() ? 1 : 0);
  return std::ranges::none_of(along_axes, &Cut::is_local) &&
         (std::ranges::is_sorted(along_axes, {}, &Cut::axis) || splits_evenly(length, cuts));
}

bool splits_experts_over_tp(const Rule& rule, const Strategy& strategy) {
  const auto experts = std::ranges::find_if(rule.factors, &Factor::counts_experts);
  if (experts == rule.factors.end()) return false;
  const AxisSet axes = split_axes(strategy.factors[experts - rule.factors.begin()]);
  const std::optional<Dispatch> dispatch = dispatch_for(rule, strategy, 1);
  return !(axes - (dispatch ? dispatch->axes : AxisSet())).empty();
}

bool splits_grouped_weight(const Operator& op, const OperatorLayouts& layouts) {
  const auto groups = op.attributes.find("groups");
  return op.kind == "conv" && groups != op.attributes.end() &&
         groups->second != Attribute(int64_t{1}) && !split_axes(layouts.inputs[1].value).empty();
}

bool extends_first_dim(const Mesh& mesh, const Layout& used, const Layout& sharded) {
  const AxisSet copies = (set_of(mesh.dp) | set_of(mesh.tp)) - split_axes(used);
  const AxisSet added = split_axes(sharded) - split_axes(used);
  Layout extended = with_pending(used, {});
  for (const AxisId axis : added) extended.dims[0].push_back(cut_along(mesh.matrix, axis));
  return extended == sharded && (added == copies || (mesh.tp.empty() && added == mesh.shard));
}

}  // namespace

bool can_hold(const TargetLimits& limits, const Tensor& tensor, const Layout& layout) {
  const bool is_dtensor = limits.holds_dtensors && tensor.kind == TensorKind::kParameter;
  for (int dim = 0; dim < count(layout.dims); ++dim) {
    const Cuts& cuts = layout.dims[dim];
    if (!limits.has_uneven_splits && !splits_evenly(tensor.shape[dim], cuts)) return false;
    if (!limits.has_local_cuts && std::ranges::any_of(cuts, &Cut::is_local)) return false;
    if (is_dtensor && !is_dtensor_dim(tensor.shape[dim], cuts)) return false;
  }
  return true;
}

bool can_run(const TargetLimits& limits, const Model& model, OperatorId op,
             const OperatorLayouts& layouts) {
  const Rule& rule = model.rules[op];
  const Strategy& strategy = layouts.strategy;
  if (!limits.passes_sums && !strategy.passing.empty()) return false;
  if (!limits.has_halos && !halos_for(rule, strategy, 1).empty()) return false;
  if (limits.own_decoder && splits_experts_over_tp(rule, strategy)) return false;
  const auto holds = [&](TensorId tensor, const Placement& placement) {
    return can_hold(limits, model.tensor(tensor), placement.value);
  };
  const Operator& operands = model.graph().operators[op];
  if (!limits.splits_grouped_convolutions && splits_grouped_weight(operands, layouts)) return false;
  return std::ranges::equal(operands.inputs, layouts.inputs, holds) &&
         std::ranges::equal(operands.outputs, layouts.outputs, holds);
}

bool can_shard(const TargetLimits& limits, const Mesh& mesh, const Tensor& parameter,
               const Layout& used, const Layout& sharded) {
  return can_hold(limits, parameter, sharded) &&
         (!limits.shards_first_dim ||
          (parameter.needs_gradient && extends_first_dim(mesh, used, sharded)));
}

}  // namespace shardplan
