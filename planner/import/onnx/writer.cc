#include "planner/import/onnx/writer.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <unordered_set>
#include <utility>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/hash.h"
#include "base/printable.h"
#include "base/text.h"
#include "planner/import/onnx/folding.h"
#include "planner/import/onnx/grids.h"
#include "planner/rules/catalog.h"
#include "planner/rules/graph_builder.h"

namespace shardplan::onnx_import {
namespace {

// Escaped and numbered, a name must stay within a graph's limit.
constexpr size_t kLongestStem = 240;

uint64_t identity_of(const Operator& op, const Values& inputs) {
  std::string text = op.kind;
  for (const auto& [name, attribute] : op.attributes) {
    text += std::visit([](const auto& value) { return fmt::format(" {}", value); }, attribute);
  }
  uint64_t identity = std::hash<std::string>()(text);
  for (const Value& input : inputs) identity = mix(identity, input.identity);
  return identity;
}

Tensor operand_of(const Value& value) {
  if (value.is_empty()) {
    refuse("{} has the shape {}, with no elements", in_quotes(value.name), shape_text(value.shape));
  }
  return {value.name, value.shape, value.dtype};
}

// What several operators read, and no parameter goes into, is computed first. An exporter leaves a
// shared mask inside the first layer, which would then differ from the others.
std::vector<const Operator*> shared_first(const Graph& graph) {
  std::vector<bool> is_learnt(graph.tensors.size());
  std::vector<int> readers(graph.tensors.size());
  const auto learnt = [&](TensorId id) {
    return is_learnt[id] || graph.tensors[id].kind == TensorKind::kParameter;
  };
  std::vector<const Operator*> order;
  order.reserve(graph.operators.size());
  for (const Operator& op : graph.operators) {
    order.push_back(&op);
    for (const TensorId input : op.inputs) ++readers[input];
    for (const TensorId output : op.outputs)
      is_learnt[output] = std::ranges::any_of(op.inputs, learnt);
  }
  const auto goes_first = [&](const Operator* op) {
    return std::ranges::any_of(op->outputs,
                               [&](TensorId id) { return !learnt(id) && readers[id] > 1; });
  };
  for (const Operator* op : std::views::reverse(order)) {
    if (!goes_first(op)) continue;
    for (const TensorId input : op->inputs) readers[input] = 2;  // so that its writer does too
  }
  std::ranges::stable_partition(order, goes_first);
  return order;
}

// Inputs and parameters have the first claim to their names.
std::vector<std::string> distinct_names(const std::vector<Tensor>& tensors) {
  std::vector<std::string> names(tensors.size());
  std::unordered_map<std::string, int> uses;
  for (const TensorKind kind : {TensorKind::kInput, TensorKind::kParameter, TensorKind::kActivation,
                                TensorKind::kConstant}) {
    for (TensorId id = 0; id < count(tensors); ++id) {
      if (tensors[id].kind != kind) continue;
      const std::string stem = printable(tensors[id].name.substr(0, kLongestStem));
      names[id] = stem;
      while (!uses.emplace(names[id], 1).second) {
        names[id] = fmt::format("{}_{}", stem, ++uses[stem]);
      }
    }
  }
  return names;
}

}  // namespace

Writer::Writer(ConstantShapes with_other_batch) : with_other_batch_(std::move(with_other_batch)) {}

Value Writer::input(Tensor tensor) {
  Value value = opaque_constant(tensor.shape, tensor.dtype, 0);
  value.name = tensor.name;
  if (value.is_empty()) return value;  // such as a cache with no past
  value.kind = TensorKind::kInput;
  value.id = add_tensor(std::move(tensor));
  return value;
}

void Writer::begin(std::string name) {
  stem_ = std::move(name);
  steps_ = 0;
  first_new_ = count(graph_.tensors);
}

void Writer::name_result(Value& value, const std::string& name) {
  const bool is_new = value.kind == TensorKind::kActivation && value.id >= first_new_;
  if (is_new) graph_.tensors[value.id].name = name;
  if (is_new || value.is_constant()) value.name = name;
}

Value Writer::apply(std::string kind, const Values& inputs, Attributes attributes) {
  return apply_many(std::move(kind), inputs, std::move(attributes), {std::nullopt}).front();
}

Values Writer::apply_many(std::string kind, const Values& inputs, Attributes attributes,
                          const std::vector<std::optional<Tensor>>& declared) {
  Operator op = {.name = stem_, .kind = std::move(kind), .attributes = std::move(attributes)};
  std::vector<Tensor> operands(inputs.size());
  std::ranges::transform(inputs, operands.begin(), operand_of);
  Call call = {.op = op};
  for (const Tensor& operand : operands) call.inputs.push_back(&operand);
  for (const std::optional<Tensor>& output : declared) {
    if (output) check_lengths(output->shape);
    if (output && product(output->shape) == 0) refuse("its result has no elements");
    call.outputs.push_back(output ? &*output : nullptr);
  }
  const Rule rule = rule_for(call);
  const bool folds = std::ranges::all_of(inputs, &Value::is_constant);
  for (int index = 0; !folds && index < count(inputs); ++index) {
    op.inputs.push_back(tensor_for(inputs[index]));
  }
  Values results;
  results.reserve(declared.size());
  for (int index = 0; index < count(declared); ++index) {
    const Tensor result = {next_name(op.kind), shape_of(rule, rule.outputs[index]),
                           rule.dtypes[index]};
    Value value = opaque_constant(result.shape, result.dtype,
                                  folds ? mix(identity_of(op, inputs), index) : 0);
    if (!folds) {
      value.kind = TensorKind::kActivation;
      value.id = op.outputs.emplace_back(add_tensor(result));
    } else if (std::optional<Elements> elements = folded(call, inputs, result)) {
      value = literal(result.shape, result.dtype, std::move(*elements));
    }
    value.name = result.name;
    value.strides = grid_strides(op.kind, inputs, result.shape);
    results.push_back(std::move(value));
  }
  if (count(graph_.operators) >= kMaxOperators) {
    refuse("the graph has more than the limit of {} operators", kMaxOperators);
  }
  if (!folds) graph_.operators.push_back(std::move(op));
  return results;
}

Value Writer::reshape(const Value& x, const Shape& shape) {
  if (x.shape == shape) return x;
  check_lengths(shape);
  if (product(shape) != product(x.shape)) {
    refuse("{} is {}, which cannot be reshaped to {}", in_quotes(x.name), shape_text(x.shape),
           shape_text(shape));
  }
  if (!x.is_constant()) return apply_many("reshape", {x}, {}, {Tensor{"", shape, x.dtype}}).front();
  Value result = x.elements ? literal(shape, x.dtype, *x.elements)
                            : opaque_constant(shape, x.dtype, x.identity);
  result.name = next_name("reshape");
  result.strides = grid_strides("reshape", {x}, shape);
  return result;
}

Value Writer::expand(const Value& x, const Shape& shape) {
  if (x.shape == shape) return x;
  return apply_many("expand", {x}, {}, {Tensor{"", shape, x.dtype}}).front();
}

Value Writer::transpose(const Value& x, const Shape& order) {
  Shape same(x.rank());
  std::iota(same.begin(), same.end(), 0);
  return order == same ? x : apply("transpose", {x}, {{"order", order}});
}

Value Writer::cast(const Value& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (x.is_empty()) return literal(x.shape, dtype, {});
  return apply("cast", {x}, {{"dtype", std::string(dtype_name(dtype))}});
}

Value Writer::slice(const Value& x, int dim, int64_t start, int64_t end, int64_t step) {
  Shape shape = x.shape;
  shape[dim] = start < end ? ceil_div(end - start, step) : 0;
  if (shape == x.shape) return x;
  if (product(shape) == 0) return literal(shape, x.dtype, {});
  return apply("slice", {x},
               {{"dim", int64_t{dim}},
                {"start", start},
                {"end", end},
                {"step", shape[dim] == 1 ? int64_t{1} : step}});
}

Value Writer::scale(const Value& x, double factor) {
  return factor == 1 ? x : apply("scale", {x}, {{"factor", factor}});
}

Value Writer::mapped(std::string kind, const Value& x, const Shape& shape, DType dtype,
                     const std::vector<int>& sources) {
  check_lengths(shape);
  std::string rule;
  for (int dim = 0; dim < x.rank(); ++dim) rule += static_cast<char>('a' + dim);
  rule += "->";
  for (int dim = 0; dim < count(shape); ++dim) {
    rule += static_cast<char>('a' + (sources[dim] == kWhole ? kMaxTensorDims + dim : sources[dim]));
  }
  return apply_many(std::move(kind), {x}, {{"rule", rule}}, {Tensor{"", shape, dtype}}).front();
}

Value Writer::along(std::string kind, const Value& x, const Shape& shape, DType dtype,
                    const Shape& dims) {
  std::vector<int> sources(shape.size());
  std::iota(sources.begin(), sources.end(), 0);
  for (const int64_t dim : dims) sources[dim] = kWhole;
  return mapped(std::move(kind), x, shape, dtype, sources);
}

Graph Writer::finish(std::string name, const Values& outputs) const {
  const std::vector<std::string> names = distinct_names(graph_.tensors);
  GraphBuilder builder(std::move(name));
  for (TensorId id = 0; id < count(names); ++id) {
    Tensor tensor = graph_.tensors[id];
    tensor.name = names[id];
    builder.declare(std::move(tensor));
  }
  for (const Operator* op : shared_first(graph_)) {
    std::vector<std::string> results;
    results.reserve(op->outputs.size());
    for (const TensorId output : op->outputs) results.push_back(names[output]);
    builder.add(results.front(), op->kind, op->inputs, results, op->attributes);
  }
  std::vector<TensorId> ids;
  std::unordered_set<TensorId> listed;
  for (const Value& output : outputs) {
    if (listed.insert(output.id).second) ids.push_back(output.id);
  }
  return std::move(builder).finish(std::move(ids));
}

std::string Writer::next_name(std::string_view role) {
  return fmt::format("{}.{}{}", stem_, role, steps_++);
}

TensorId Writer::add_tensor(Tensor tensor) {
  graph_.tensors.push_back(std::move(tensor));
  return count(graph_.tensors) - 1;
}

TensorId Writer::tensor_for(const Value& value) {
  if (value.kind == TensorKind::kInput || value.kind == TensorKind::kActivation) return value.id;
  Tensor tensor = {value.name.empty() ? next_name("constant") : value.name, value.shape,
                   value.dtype, value.kind, value.kind == TensorKind::kParameter};
  if (value.is_constant()) constant_shapes_.emplace(tensor.name, value.shape);
  uint64_t identity = value.identity;
  const auto other = with_other_batch_.find(tensor.name);
  if (other != with_other_batch_.end() && count(other->second) == value.rank()) {
    for (int dim = 0; dim < value.rank(); ++dim) {
      if (other->second[dim] == value.shape[dim]) continue;
      tensor.shape[dim] = 1;
      identity = mix(identity, dim);
    }
  }
  const auto [found, is_new] = written_.emplace(identity, 0);
  if (!is_new) return found->second;
  found->second = add_tensor(tensor);
  if (tensor.shape != value.shape) {
    const TensorId batched = add_tensor({tensor.name + ".batched", value.shape, value.dtype});
    graph_.operators.push_back({.kind = "expand", .inputs = {found->second}, .outputs = {batched}});
    found->second = batched;
  }
  return found->second;
}

}  // namespace shardplan::onnx_import
