#include "planner/rules/graph_builder.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/text.h"
#include "planner/rules/catalog.h"

namespace shardplan {
namespace {

void check_tensor_shape(const Tensor& tensor) {
  if (count(tensor.shape) > kMaxTensorDims) {
    refuse("tensor {} has {} dimensions; the limit is {}", in_quotes(tensor.name),
           tensor.shape.size(), kMaxTensorDims);
  }
  int64_t elements = 1;
  for (const int64_t length : tensor.shape) {
    if (length < 1) {
      refuse("tensor {} has the shape {}; every length must be at least 1", in_quotes(tensor.name),
             shape_text(tensor.shape));
    }
    if (length > kMaxTensorElements / elements) {
      refuse("tensor {} has the shape {}, over the limit of {} elements", in_quotes(tensor.name),
             shape_text(tensor.shape), kMaxTensorElements);
    }
    elements *= length;
  }
}

// Every input that has a batch must agree on its length with the first.
void check_declared_dims(const Tensor& tensor, std::optional<int64_t> batch) {
  const std::string name = in_quotes(tensor.name);
  for (const std::optional<int> dim : {tensor.batch_dim, tensor.sequence_dim}) {
    if (!dim) continue;
    if (tensor.kind != TensorKind::kInput) {
      refuse("tensor {}: only an input declares a batch or sequence dimension", name);
    }
    if (*dim < 0 || *dim >= count(tensor.shape)) {
      refuse("tensor {}: there is no dimension {} in {} to be its batch or sequence", name, *dim,
             shape_text(tensor.shape));
    }
  }
  if (!tensor.batch_dim) return;
  if (tensor.batch_dim == tensor.sequence_dim) {
    refuse("tensor {}: dimension {} cannot be both batch and sequence", name, *tensor.batch_dim);
  }
  if (batch && tensor.shape[*tensor.batch_dim] != *batch) {
    refuse("tensor {} has a batch of {}, but an earlier input has {}", name,
           tensor.shape[*tensor.batch_dim], *batch);
  }
}

}  // namespace

GraphBuilder::GraphBuilder(std::string name) : graph_{.name = std::move(name)} {}

TensorId GraphBuilder::declare(Tensor tensor) {
  check_tensor_shape(tensor);
  if (tensor.batch_dim || tensor.sequence_dim) check_declared_dims(tensor, batch_);
  if (tensor.batch_dim) batch_ = tensor.shape[*tensor.batch_dim];
  if (tensor.needs_gradient && !is_floating(tensor.dtype)) {
    refuse("tensor {} is {}, so it cannot have a gradient", in_quotes(tensor.name),
           dtype_name(tensor.dtype));
  }
  const TensorId id = count(graph_.tensors);
  claim_name(tensor.name, id);
  for (const std::string& other_name : tensor.aliases) claim_name(other_name, id);
  has_value_.push_back(tensor.kind != TensorKind::kActivation);
  graph_.tensors.push_back(std::move(tensor));
  return id;
}

TensorId GraphBuilder::input(std::string name, Shape shape, DType dtype) {
  Tensor tensor = {std::move(name), std::move(shape), dtype, TensorKind::kInput};
  if (!tensor.shape.empty()) tensor.batch_dim = 0;
  if (count(tensor.shape) > (is_floating(dtype) ? 2 : 1)) tensor.sequence_dim = 1;
  return declare(std::move(tensor));
}

TensorId GraphBuilder::parameter(std::string name, Shape shape, DType dtype) {
  return declare({std::move(name), std::move(shape), dtype, TensorKind::kParameter, true});
}

void GraphBuilder::alias(TensorId parameter, std::string name) {
  claim_name(name, parameter);
  graph_.tensors[parameter].aliases.push_back(std::move(name));
}

std::vector<TensorId> GraphBuilder::add(std::string name, std::string kind,
                                        std::vector<TensorId> inputs,
                                        const std::vector<std::string>& outputs,
                                        Attributes attributes) {
  if (count(graph_.operators) == kMaxOperators) {
    refuse("the graph has more than the limit of {} operators", kMaxOperators);
  }
  if (name.empty()) refuse("operator {} has no name", graph_.operators.size());
  if (!operator_names_.insert(name).second) refuse("two operators are named {}", in_quotes(name));
  Operator op = {std::move(name), std::move(kind), std::move(inputs), {}, std::move(attributes)};
  const Rule rule = rule_for(checked_call(op, outputs));
  const bool carries_gradient =
      rule.differentiable &&
      std::ranges::any_of(op.inputs, [&](TensorId id) { return tensor(id).needs_gradient; });
  for (int index = 0; index < count(outputs); ++index) {
    const DType dtype = rule.dtypes[index];
    op.outputs.push_back(define({.name = outputs[index],
                                 .shape = shape_of(rule, rule.outputs[index]),
                                 .dtype = dtype,
                                 .needs_gradient = carries_gradient && is_floating(dtype)},
                                op));
  }
  graph_.operators.push_back(std::move(op));
  return graph_.operators.back().outputs;
}

TensorId GraphBuilder::apply(const std::string& name, std::string kind,
                             std::vector<TensorId> inputs, Attributes attributes) {
  return add(name, std::move(kind), std::move(inputs), {name}, std::move(attributes)).front();
}

TensorId GraphBuilder::reshape(const std::string& name, TensorId input, Shape shape) {
  declare({name, std::move(shape), tensor(input).dtype});
  return apply(name, "reshape", {input});
}

TensorId GraphBuilder::find(const std::string& name) const {
  const auto found = tensor_names_.find(name);
  if (found == tensor_names_.end()) {
    refuse("there is no tensor {}; declare it, or put the operator that writes it earlier",
           in_quotes(name));
  }
  return found->second;
}

Graph GraphBuilder::finish(std::vector<TensorId> outputs) && {
  const auto unwritten = std::ranges::find(has_value_, false);
  if (unwritten != has_value_.end()) {
    refuse("no operator writes the tensor {}; is it an input, a parameter or a constant?",
           in_quotes(graph_.tensors[unwritten - has_value_.begin()].name));
  }
  if (outputs.empty()) refuse("the graph has no output");
  std::unordered_set<TensorId> seen;
  for (const TensorId output : outputs) {
    if (tensor(output).kind == TensorKind::kActivation && seen.insert(output).second) continue;
    refuse("the graph's output {} must be written by an operator, and listed once",
           in_quotes(tensor(output).name));
  }
  graph_.outputs = std::move(outputs);
  return std::move(graph_);
}

void GraphBuilder::claim_name(const std::string& name, TensorId id) {
  if (name.empty()) refuse("tensor {} has an empty name", id);
  if (!tensor_names_.emplace(name, id).second) refuse("two tensors are named {}", in_quotes(name));
}

Call GraphBuilder::checked_call(const Operator& op, const std::vector<std::string>& outputs) const {
  Call call = call_of(graph_, op);
  for (const TensorId input : op.inputs) {
    if (has_value_[input]) continue;
    call.fail("it reads {} before any operator writes it: a cycle, or operators out of order",
              in_quotes(tensor(input).name));
  }
  for (const std::string& name : outputs) {
    const auto declared = tensor_names_.find(name);
    call.outputs.push_back(declared == tensor_names_.end() ? nullptr : &tensor(declared->second));
  }
  return call;
}

TensorId GraphBuilder::define(Tensor output, const Operator& op) {
  const auto declared = tensor_names_.find(output.name);
  const TensorId id = declared == tensor_names_.end() ? declare(output) : declared->second;
  if (has_value_[id]) {
    Call{op}.fail("its output {} already has a value", in_quotes(output.name));
  }
  if (tensor(id).shape != output.shape) {
    Call{op}.fail("its output {} is declared as {}, but comes out as {}", in_quotes(output.name),
                  shape_text(tensor(id).shape), shape_text(output.shape));
  }
  graph_.tensors[id] = std::move(output);
  has_value_[id] = true;
  return id;
}

}  // namespace shardplan
