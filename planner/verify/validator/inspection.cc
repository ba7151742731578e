#include "planner/verify/validator/inspection.h"

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan {

FaultPlace Inspection::tensor_place(TensorId id, const Block* block) const {
  throw_if_stopped(stop);
  const bool is_parameter = tensor(id).kind == TensorKind::kParameter;
  return {is_parameter ? "parameter" : "tensor", tensor(id).name, block};
}

FaultPlace Inspection::operator_place(OperatorId id, const Block* block) const {
  throw_if_stopped(stop);
  return {"operator", plan.graph.operators[id].name, block};
}

std::string Inspection::text(AxisSet axes) const {
  if (axes.empty()) return "no axis";
  if (!all_axes(plan.device_matrix).includes(axes)) return "an unknown axis";
  return to_text(plan.device_matrix, axes);
}

std::string Inspection::text(const Layout& layout) const {
  const DeviceMatrix& matrix = plan.device_matrix;
  const auto is_known = [&](const Cut& cut) {
    return cut.is_local() || is_index_into(matrix.axes, cut.axis);
  };
  const auto are_known = [&](const Cuts& cuts) { return std::ranges::all_of(cuts, is_known); };
  if (!all_axes(matrix).includes(layout.pending) || !std::ranges::all_of(layout.dims, are_known)) {
    return "a layout with an unknown axis";
  }
  return in_quotes(to_text(layout, matrix));
}

std::string Inspection::text(const Cuts& cuts) const { return text(Layout{.dims = {cuts}}); }

void Inspection::record(const FaultPlace& place, std::string_view what) {
  std::string where;
  if (place.block != nullptr) where = fmt::format("block {}, ", in_quotes(place.block->name));
  where += place.noun;
  if (!place.name.empty()) where += fmt::format(" {}", in_quotes(place.name));
  if (!place.part.empty()) where += fmt::format(", {}", place.part);
  if (place.index >= 0) where += fmt::format(" {}", place.index);
  faults.push_back(fmt::format("{}: {}", where, what));
}

}  // namespace shardplan
