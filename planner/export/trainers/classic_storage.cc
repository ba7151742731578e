#include <optional>

#include "base/text.h"
#include "planner/export/inexpressible.h"
#include "planner/export/trainers/classic_layouts.h"

namespace shardplan {
namespace {

// By tensor. A tied weight may have several, and an unread one has none.
std::vector<std::vector<const Use*>> uses_by_tensor(const Plan& plan) {
  std::vector<std::vector<const Use*>> uses(plan.graph.tensors.size());
  for (const Stage& stage : plan.stages) {
    for (const Block& block : stage.blocks) {
      for (const Use& use : block.uses) uses[use.tensor].push_back(&use);
    }
  }
  return uses;
}

// Nothing if it has no copies to split, so that any stage suits it.
std::optional<int> zero_stage_of(const Plan& plan, const RoleAxes& axes,
                                 const StoredParameter& parameter, const Use& use) {
  const AxisSet used = split_axes(use.layout);
  const AxisSet copies = axes.zero - used;
  int stage = 0;
  for (const Layout* layout : {&parameter.optimizer, &parameter.gradient, &parameter.stored}) {
    const AxisSet split = split_axes(*layout);
    bool is_classic = split == used || split == (used | copies);
    for (int dim = 0; dim < count(layout->dims); ++dim) {
      is_classic =
          is_classic && split_axes(layout->dims[dim]) - copies == split_axes(use.layout.dims[dim]);
    }
    if (!is_classic) {
      cannot_express(
          "its ZeRO splits a weight as it is used, over the shard axes and no others; but {} is "
          "used as {} and kept as {}",
          in_quotes(plan.graph.tensors[parameter.tensor].name),
          to_text(use.layout, plan.device_matrix), to_text(*layout, plan.device_matrix));
    }
    if (split != used) ++stage;
  }
  return copies.empty() ? std::nullopt : std::optional(stage);
}

// A use whose readers do not save it, such as a bias, is not gathered again under any stage.
void check_matrices_are_dropped(const Plan& plan, const RoleAxes& axes, const Block& block) {
  for (const Instruction& instruction : block.instructions) {
    const Operator& op = plan.graph.operators[instruction.op];
    if (op.kind != "linear" && op.kind != "experts") continue;
    if (!plan.graph.tensors[op.inputs[0]].needs_gradient) continue;
    for (const Operand& operand : instruction.inputs) {
      const Use& use = block.uses[operand.use];
      const Tensor& tensor = plan.graph.tensors[use.tensor];
      if (tensor.kind != TensorKind::kParameter || count(tensor.shape) < 2 || use.regather ||
          split_axes(use.layout).includes(axes.zero)) {
        continue;
      }
      cannot_express("its ZeRO 3 gathers every weight again for backward, but {} is kept",
                     in_quotes(tensor.name));
    }
  }
}

}  // namespace

int check_classic_storage(const Plan& plan, const RoleAxes& axes) {
  const std::vector<std::vector<const Use*>> uses = uses_by_tensor(plan);
  const Tensor* first = nullptr;
  int zero = 0;
  const auto check = [&](const StoredParameter& parameter, const Use& use) {
    const Tensor& tensor = plan.graph.tensors[parameter.tensor];
    const std::optional<int> stage = zero_stage_of(plan, axes, parameter, use);
    if (!stage || !tensor.needs_gradient || tensor.shape.empty()) return;
    if (first == nullptr) {
      first = &tensor;
      zero = *stage;
    } else if (*stage != zero) {
      cannot_express("it has one ZeRO stage for all weights, but {} has {} and {} has {}",
                     in_quotes(first->name), zero, in_quotes(tensor.name), *stage);
    }
  };
  for (const Stage& stage : plan.stages) {
    for (const StoredParameter& parameter : stage.parameters) {
      for (const Use* use : uses[parameter.tensor]) check(parameter, *use);
    }
  }
  if (zero < 3) return zero;
  for (const Stage& stage : plan.stages) {
    for (const Block& block : stage.blocks) check_matrices_are_dropped(plan, axes, block);
  }
  return zero;
}

}  // namespace shardplan
