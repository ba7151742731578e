// The plan's graph is one that could have been built: all else is derived from it.
#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "planner/rules/catalog.h"
#include "planner/verify/validator/inspection.h"

namespace shardplan {
namespace {

bool is_within_limits(const Shape& shape) {
  int64_t room = kMaxTensorElements;
  for (const int64_t length : shape) {
    if (length < 1 || length > room) return false;
    room /= length;
  }
  return count(shape) <= kMaxTensorDims;
}

void check_graph_tensor(Inspection& inspection, TensorId id) {
  const Tensor& tensor = inspection.tensor(id);
  const FaultPlace place = inspection.tensor_place(id);
  if (tensor.dtype > DType::kFloat64 || tensor.kind > TensorKind::kConstant) {
    inspection.fault(place, "its dtype or its kind is unknown");
  }
  if (!is_within_limits(tensor.shape)) {
    inspection.fault(place, "its shape is {}; it may have {} dimensions and 1 to {} elements",
                     shape_text(tensor.shape), kMaxTensorDims, kMaxTensorElements);
  }
  for (const std::optional<int> dim : {tensor.batch_dim, tensor.sequence_dim}) {
    if (dim && (tensor.kind != TensorKind::kInput || !is_index_into(tensor.shape, *dim))) {
      inspection.fault(place, "dimension {} of {} cannot be an input's batch or sequence", *dim,
                       shape_text(tensor.shape));
    }
  }
}

// Each activation is written once, before it is read.
void check_data_flow(Inspection& inspection) {
  const Graph& graph = inspection.plan.graph;
  std::vector<bool> ready;
  ready.reserve(graph.tensors.size());
  for (const Tensor& tensor : graph.tensors)
    ready.push_back(tensor.kind != TensorKind::kActivation);
  const auto is_ready = [&](TensorId id) { return is_index_into(ready, id) && ready[id]; };
  for (OperatorId op = 0; op < count(graph.operators); ++op) {
    const FaultPlace place = inspection.operator_place(op);
    if (!std::ranges::all_of(graph.operators[op].inputs, is_ready)) {
      inspection.fault(place, "it reads a tensor that does not exist, or has no value yet");
    }
    for (const TensorId output : graph.operators[op].outputs) {
      if (is_index_into(ready, output) && !ready[output]) {
        ready[output] = true;
      } else {
        inspection.fault(place, "it writes tensor {}, which does not exist or has a value", output);
      }
    }
  }
  for (TensorId id = 0; id < count(ready); ++id) {
    if (!ready[id]) inspection.fault(inspection.tensor_place(id), "no operator writes it");
  }
  if (graph.outputs.empty() || !std::ranges::all_of(graph.outputs, is_ready)) {
    inspection.fault({"graph"}, "its outputs must be one or more of its tensors");
  }
}

void check_against_rule(Inspection& inspection, const Operator& op, const Rule& rule) {
  const bool carries_gradient =
      rule.differentiable && std::ranges::any_of(op.inputs, [&](TensorId input) {
        return inspection.tensor(input).needs_gradient;
      });
  for (int output = 0; output < count(op.outputs); ++output) {
    const Tensor& tensor = inspection.tensor(op.outputs[output]);
    const FaultPlace place = {"operator", op.name, nullptr, "output", output};
    const Shape shape = shape_of(rule, rule.outputs[output]);
    if (tensor.shape != shape) {
      inspection.fault(place, "it is declared as {}, but comes out as {}", shape_text(tensor.shape),
                       shape_text(shape));
    }
    if (tensor.needs_gradient != (carries_gradient && is_floating(tensor.dtype))) {
      inspection.fault(place, "needs_gradient is {}, but must be {}", tensor.needs_gradient,
                       !tensor.needs_gradient);
    }
  }
}

}  // namespace

void check_graph(Inspection& inspection) {
  const Graph& graph = inspection.plan.graph;
  for (TensorId id = 0; id < count(graph.tensors); ++id) check_graph_tensor(inspection, id);
  check_data_flow(inspection);
  if (!inspection.faults.empty()) return;
  inspection.rules.reserve(graph.operators.size());
  for (const Operator& op : graph.operators) {
    throw_if_stopped(inspection.stop);
    inspection.rules.push_back(rule_for(call_of(graph, op)));
    check_against_rule(inspection, op, inspection.rules.back());
  }
}

}  // namespace shardplan
