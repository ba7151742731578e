#include "planner/explain/hidden_batch.h"

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "base/within.h"
#include "planner/rules/catalog.h"

namespace shardplan {
namespace {

bool hides_batch(const Plan& plan) {
  return plan.job.global_batch > 1 && batch_length(plan.graph) == 1;
}

void double_batch(Tensor& tensor, int dim) {
  const bool is_given = tensor.kind != TensorKind::kActivation;
  if (dim < kNoBatchDim || dim >= count(tensor.shape) ||
      (is_given && dim != tensor.batch_dim.value_or(kNoBatchDim)) ||
      (dim != kNoBatchDim && product(tensor.shape) > kMaxTensorElements / 2)) {
    refuse("{} cannot have its batch in dimension {}", in_quotes(tensor.name), dim);
  }
  if (dim != kNoBatchDim) tensor.shape[dim] *= 2;
}

void check_output_shapes(const Graph& graph, const Operator& op) {
  const Rule rule = rule_for(call_of(graph, op));
  for (int output = 0; output < count(op.outputs); ++output) {
    const Tensor& tensor = graph.tensors[op.outputs[output]];
    if (tensor.shape == shape_of(rule, rule.outputs[output])) continue;
    refuse("{} has its batch elsewhere", in_quotes(tensor.name));
  }
}

}  // namespace

std::vector<int> hidden_batch_dims(const Plan& plan, const Graph& original) {
  if (!hides_batch(plan)) return {};
  std::vector<int> dims;
  dims.reserve(original.tensors.size());
  for (TensorId id = 0; id < count(original.tensors); ++id) {
    const Shape& shape = original.tensors[id].shape;
    const auto differs = std::ranges::mismatch(shape, plan.graph.tensors[id].shape).in1;
    dims.push_back(differs == shape.end() ? kNoBatchDim
                                          : static_cast<int>(differs - shape.begin()));
  }
  return dims;
}

Graph graph_to_plan_again(const Plan& plan, std::span<const int> batch_dims) {
  Graph graph = plan.graph;
  if (!hides_batch(plan)) return graph;
  if (batch_dims.size() != graph.tensors.size()) {
    refuse(
        "the plan's graph has a single sample, and its batch_dims do not say where more would go; "
        "make the plan again");
  }
  within("the plan's batch_dims", [&] {
    for (TensorId id = 0; id < count(graph.tensors); ++id) {
      double_batch(graph.tensors[id], batch_dims[id]);
    }
    for (const Operator& op : graph.operators) check_output_shapes(graph, op);
  });
  return graph;
}

}  // namespace shardplan
