#include "server/graph_messages.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/format_version.h"
#include "base/text.h"
#include "base/within.h"
#include "planner/rules/graph_builder.h"
#include "server/wire.h"

namespace shardplan {
namespace {

// In the order of TensorKind.
std::array<std::string, 4> tensor_kind_names() {
  return {"activation", "input", "parameter", "constant"};
}

v1::Tensor write_tensor(const Tensor& tensor) {
  v1::Tensor message;
  message.set_name(tensor.name);
  message.set_kind(tensor_kind_name(tensor.kind));
  fill(message.mutable_shape(), tensor.shape);
  message.set_dtype(std::string(dtype_name(tensor.dtype)));
  fill(message.mutable_aliases(), tensor.aliases);
  if (tensor.kind == TensorKind::kParameter) {
    message.set_frozen(!tensor.needs_gradient);
  } else {
    message.set_needs_gradient(tensor.needs_gradient);
  }
  if (tensor.kind == TensorKind::kInput) {
    tensor.batch_dim ? message.set_batch_dim(*tensor.batch_dim) : message.set_no_batch_dim(true);
    tensor.sequence_dim ? message.set_sequence_dim(*tensor.sequence_dim)
                        : message.set_no_sequence_dim(true);
  }
  return message;
}

v1::Attribute write_attribute(const Attributes::value_type& attribute) {
  const auto& [name, value] = attribute;
  v1::Attribute message;
  message.set_name(name);
  if (const auto* flag = std::get_if<bool>(&value)) message.set_flag(*flag);
  if (const auto* integer = std::get_if<int64_t>(&value)) message.set_integer(*integer);
  if (const auto* real = std::get_if<double>(&value)) message.set_real(*real);
  if (const auto* text = std::get_if<std::string>(&value)) message.set_text(*text);
  if (const auto* integers = std::get_if<std::vector<int64_t>>(&value)) {
    fill(message.mutable_integers()->mutable_values(), *integers);
  }
  return message;
}

TensorKind read_tensor_kind(const std::string& name) {
  const auto names = tensor_kind_names();
  const auto* const found = std::ranges::find(names, name);
  if (found == names.end()) refuse("unknown kind {}; {}", in_quotes(name), suggestion(name, names));
  return static_cast<TensorKind>(found - names.begin());
}

// With the dimensions that the builder gives an input.
Tensor default_input(const Tensor& tensor) {
  GraphBuilder scratch("");
  return scratch.tensor(scratch.input(tensor.name, tensor.shape, tensor.dtype));
}

Tensor read_tensor(const v1::Tensor& message) {
  Tensor tensor{.name = message.name(), .shape = to_vector(message.shape())};
  within("tensor " + in_quotes(message.name()), [&] {
    tensor.kind = read_tensor_kind(message.kind());
    if (!message.dtype().empty()) tensor.dtype = parse_dtype(message.dtype());
    if (message.frozen() && message.needs_gradient()) refuse("frozen contradicts needs_gradient");
    if ((message.has_batch_dim() || message.has_sequence_dim()) &&
        tensor.kind != TensorKind::kInput) {
      refuse("only an input has a batch_dim or a sequence_dim");
    }
  });
  if (tensor.kind == TensorKind::kInput) tensor = default_input(tensor);
  if (message.has_batch_dim()) tensor.batch_dim = message.batch_dim();
  if (message.no_batch_dim()) tensor.batch_dim.reset();
  if (message.has_sequence_dim()) tensor.sequence_dim = message.sequence_dim();
  if (message.no_sequence_dim()) tensor.sequence_dim.reset();
  const bool trained =
      tensor.kind == TensorKind::kParameter && !message.frozen() && is_floating(tensor.dtype);
  tensor.needs_gradient = trained || message.needs_gradient();
  return tensor;
}

Attribute read_attribute(const v1::Attribute& message) {
  if (message.has_flag()) return message.flag();
  if (message.has_integer()) return message.integer();
  if (message.has_real() && std::isfinite(message.real())) return message.real();
  if (message.has_text()) return message.text();
  if (message.has_integers()) return to_vector(message.integers().values());
  refuse("attribute {} needs a finite value", in_quotes(message.name()));
}

// Returns the operator's outputs.
std::vector<TensorId> add_operator(GraphBuilder& builder, const v1::Operator& message) {
  std::vector<TensorId> inputs;
  Attributes attributes;
  within("operator " + in_quotes(message.name()), [&] {
    for (const std::string& name : message.inputs()) inputs.push_back(builder.find(name));
    attributes = read_attributes(message.attributes());
  });
  std::vector<std::string> outputs = to_vector(message.outputs());
  if (outputs.empty()) outputs.push_back(message.name());
  return builder.add(message.name(), message.kind(), std::move(inputs), outputs,
                     std::move(attributes));
}

}  // namespace

std::string tensor_kind_name(TensorKind kind) {
  return tensor_kind_names()[static_cast<size_t>(kind)];
}

void check_format_version(int64_t version) { check_format_version(version, kFormatVersion); }

Attributes read_attributes(const google::protobuf::RepeatedPtrField<v1::Attribute>& messages) {
  Attributes attributes;
  for (const v1::Attribute& message : messages) {
    if (!attributes.emplace(message.name(), read_attribute(message)).second) {
      refuse("attribute {} is given twice", in_quotes(message.name()));
    }
  }
  return attributes;
}

v1::Graph to_message(const Graph& graph) {
  const auto name_of = [&](TensorId id) { return graph.tensors[id].name; };
  v1::Graph message;
  message.set_format_version(kFormatVersion);
  message.set_name(graph.name);
  fill(message.mutable_tensors(), graph.tensors, write_tensor);
  for (const Operator& op : graph.operators) {
    v1::Operator& added = *message.add_operators();
    added.set_name(op.name);
    added.set_kind(op.kind);
    fill(added.mutable_inputs(), op.inputs, name_of);
    fill(added.mutable_outputs(), op.outputs, name_of);
    fill(added.mutable_attributes(), op.attributes, write_attribute);
    fill(added.mutable_replaces(), op.replaces);
  }
  fill(message.mutable_outputs(), graph.outputs, name_of);
  return message;
}

Graph from_message(const v1::Graph& message) {
  check_format_version(message.format_version());
  GraphBuilder builder(message.name());
  for (const v1::Tensor& tensor : message.tensors()) {
    const TensorId id = builder.declare(read_tensor(tensor));
    for (const std::string& alias : tensor.aliases()) builder.alias(id, alias);
  }
  std::vector<TensorId> outputs;
  for (const v1::Operator& op : message.operators()) outputs = add_operator(builder, op);
  if (!message.outputs().empty()) {
    outputs = within("outputs", [&] {
      return to_vector(message.outputs(), [&](const auto& name) { return builder.find(name); });
    });
  }
  Graph graph = std::move(builder).finish(std::move(outputs));
  for (OperatorId op = 0; op < count(graph.operators); ++op) {
    graph.operators[op].replaces = to_vector(message.operators(op).replaces());
  }
  return graph;
}

}  // namespace shardplan
