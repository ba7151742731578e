#include "planner/verify/simulator/whole_step.h"

#include <algorithm>
#include <optional>

#include "base/errors.h"
#include "base/text.h"
#include "base/within.h"
#include "planner/rules/catalog.h"
#include "planner/rules/structure.h"

namespace shardplan::numeric {
namespace {

bool is_dim_of(const Tensor& tensor, std::optional<int> dim) {
  return !dim || (*dim >= 0 && *dim < count(tensor.shape));
}

// Every tensor gets its value once, before it is read.
void expect_well_ordered(const Graph& graph) {
  std::vector<bool> has_value;
  for (const Tensor& tensor : graph.tensors) {
    if (std::ranges::any_of(tensor.shape, [](int64_t length) { return length < 1; }) ||
        !is_dim_of(tensor, tensor.batch_dim) || !is_dim_of(tensor, tensor.sequence_dim)) {
      refuse("tensor {} has a length or a dimension out of range", in_quotes(tensor.name));
    }
    has_value.push_back(tensor.kind != TensorKind::kActivation);
  }
  const auto expect = [&](TensorId id, bool written) {
    if (id < 0 || id >= count(has_value)) refuse("the graph has no tensor {}", id);
    if (has_value[id] == written) return;
    refuse("tensor {} must be written once, before it is read", in_quotes(graph.tensors[id].name));
  };
  for (const Operator& op : graph.operators) {
    for (const TensorId input : op.inputs) expect(input, true);
    for (const TensorId output : op.outputs) {
      expect(output, false);
      has_value[output] = true;
    }
  }
  for (const TensorId output : graph.outputs) expect(output, true);
}

// Kernels rely on what this checks: operands and attributes that suit their operators.
std::vector<Rule> checked_rules(const Graph& graph) {
  std::vector<Rule> rules;
  for (const Operator& op : graph.operators) {
    const Call call = call_of(graph, op);
    const Rule& rule = rules.emplace_back(rule_for(call));
    for (int output = 0; output < count(op.outputs); ++output) {
      const Shape shape = shape_of(rule, rule.outputs[output]);
      if (shape != call.outputs[output]->shape) {
        call.fail("it gives {}, not {}", shape_text(shape),
                  shape_text(call.outputs[output]->shape));
      }
    }
  }
  return rules;
}

WholeStep ungrown(const Graph& graph, int micro_batches) {
  WholeStep step = {graph, micro_batches};
  for (const Tensor& tensor : graph.tensors) step.turns.emplace_back(tensor.shape.size(), 0);
  return step;
}

void grow(WholeStep& step, TensorId id, int dim, int64_t turn) {
  Tensor& tensor = step.graph.tensors[id];
  if (tensor.kind != TensorKind::kActivation && !tensor.batch_dim) {
    refuse("{} has the batch's length built in", in_quotes(tensor.name));
  }
  tensor.shape[dim] *= step.micro_batches;
  step.turns[id][dim] = turn;
}

WholeStep grown_by_tracing(const Graph& graph, const std::vector<Rule>& rules, int micro_batches) {
  const Structure structure = trace_structure({graph}, rules);
  WholeStep step = ungrown(graph, micro_batches);
  for (TensorId id = 0; id < count(graph.tensors); ++id) {
    for (int dim = 0; dim < count(structure.dims[id]); ++dim) {
      int64_t turn = graph.tensors[id].shape[dim];
      for (const Part& part : structure.dims[id][dim]) {
        if (part.role == Role::kBatch && step.turns[id][dim] == 0) grow(step, id, dim, turn);
        turn /= part.size;
      }
    }
  }
  checked_rules(step.graph);
  return step;
}

// The outputs of a reshape and of an expand are declared, so their rules cannot size them.
std::optional<int> declared_batch_dim(const WholeStep& step, const Operator& op) {
  if ((op.kind != "reshape" && op.kind != "expand") || !has_batch(step, op.inputs[0])) return {};
  const int added = count(step.turns[op.outputs[0]]) - count(step.turns[op.inputs[0]]);
  if (step.turns[op.inputs[0]][0] == 0 || step.turns[op.outputs[0]].empty()) {
    refuse("the batch does not lead the operands of {}", in_quotes(op.name));
  }
  return op.kind == "expand" ? added : 0;
}

WholeStep grown_from_one_sample(const Graph& graph, int micro_batches) {
  WholeStep step = ungrown(graph, micro_batches);
  for (TensorId id = 0; id < count(graph.tensors); ++id) {
    if (const std::optional<int> dim = graph.tensors[id].batch_dim) grow(step, id, *dim, 1);
  }
  for (const Operator& op : graph.operators) {
    if (const std::optional<int> dim = declared_batch_dim(step, op)) {
      grow(step, op.outputs[0], *dim, graph.tensors[op.outputs[0]].shape[*dim]);
      continue;
    }
    const Rule rule = rule_for(call_of(step.graph, op));
    for (int output = 0; output < count(op.outputs); ++output) {
      const Shape& own = graph.tensors[op.outputs[output]].shape;
      const Shape shape = shape_of(rule, rule.outputs[output]);
      for (int dim = 0; dim < count(own); ++dim) {
        if (shape[dim] != own[dim]) grow(step, op.outputs[output], dim, own[dim]);
      }
    }
  }
  checked_rules(step.graph);
  return step;
}

}  // namespace

WholeStep whole_step(const Graph& graph, int micro_batches) {
  expect_well_ordered(graph);
  const std::vector<Rule> rules = checked_rules(graph);
  const int64_t samples = batch_length(graph).value_or(0);
  if (micro_batches == 1 || samples == 0) return ungrown(graph, 1);
  if (samples > 1) {
    return within("the step cannot be cut into micro-batches",
                  [&] { return grown_by_tracing(graph, rules, micro_batches); });
  }
  try {
    return grown_from_one_sample(graph, micro_batches);
  } catch (const BadInput&) {
    return ungrown(graph, 1);
  }
}

bool has_batch(const WholeStep& step, TensorId tensor) {
  return std::ranges::any_of(step.turns[tensor], [](int64_t turn) { return turn > 0; });
}

Region region_in_step(const WholeStep& step, TensorId tensor, int micro_batch, Region region) {
  for (int dim = 0; dim < count(region); ++dim) {
    const int64_t turn = step.turns[tensor][dim];
    if (turn == 0) continue;
    for (int64_t& index : region[dim]) {
      index = ((((index / turn) * step.micro_batches) + micro_batch) * turn) + (index % turn);
    }
  }
  return region;
}

}  // namespace shardplan::numeric
