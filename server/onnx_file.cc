#include "server/onnx_file.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include <fmt/ranges.h>
#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include "base/errors.h"
#include "base/printable.h"
#include "base/text.h"
#include "planner/import/onnx/value.h"
#include "server/graph_limits.h"
#include "server/onnx_weights.h"

namespace shardplan::onnx_import {
namespace {

using Proto = onnx::TensorProto;

// A message's strings and messages by field number, whether the library knows them or not.
class NumberedFields {
 public:
  explicit NumberedFields(const google::protobuf::Message& message) {
    fields_.ParseFromString(message.SerializeAsString());
  }

  std::vector<std::string> all(int number) const {
    std::vector<std::string> found;
    for (int index = 0; index < fields_.field_count(); ++index) {
      const google::protobuf::UnknownField& field = fields_.field(index);
      if (field.number() == number &&
          field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
        found.emplace_back(field.length_delimited());
      }
    }
    return found;
  }

  std::string text(int number) const {
    const std::vector<std::string> found = all(number);
    return found.empty() ? "" : found.back();
  }

  template <typename Message>
  std::vector<Message> messages(int number) const {
    std::vector<Message> found;
    for (const std::string& bytes : all(number)) {
      if (!found.emplace_back().ParseFromString(bytes)) refuse("this ONNX file is damaged");
    }
    return found;
  }

 private:
  google::protobuf::UnknownFieldSet fields_;
};

std::string checked_name(const std::string& name) {
  if (std::ssize(name) <= kMaxNameBytes) return name;
  refuse("the name {} has {} bytes; the limit is {}", in_quotes(name), name.size(), kMaxNameBytes);
}

std::vector<std::string> checked_names(const google::protobuf::RepeatedPtrField<std::string>& all) {
  std::vector<std::string> names(all.size());
  std::ranges::transform(all, names.begin(), checked_name);
  return names;
}

std::string domain_of(const std::string& domain) {
  return domain == "ai.onnx" ? "" : printable(checked_name(domain));
}

// 1e-5f becomes 1e-5, as it was typed.
double as_typed(float number) {
  const std::string text = fmt::format("{}", number);
  double typed = number;
  std::from_chars(text.data(), text.data() + text.size(), typed);
  return typed;
}

double from_half(uint64_t bits) {
  const int exponent = static_cast<int>((bits >> 10) & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? HUGE_VAL : std::nan("");
  return (bits & 0x8000) == 0 ? size : -size;
}

double from_bits(int type, uint64_t bits) {
  switch (type) {
    case Proto::FLOAT:
      return as_typed(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    case Proto::DOUBLE:
      return std::bit_cast<double>(bits);
    case Proto::FLOAT16:
      return from_half(bits);
    case Proto::BFLOAT16:
      return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
    case Proto::INT32:
      return static_cast<int32_t>(bits);
    default:
      return static_cast<double>(static_cast<int64_t>(bits));
  }
}

// Nothing if the data is elsewhere, or of a type that shapes and constants do not have.
std::optional<Elements> elements_of(const Proto& tensor, const Shape& shape) {
  static const std::map<int, size_t> widths = {
      {Proto::FLOAT, 4}, {Proto::DOUBLE, 8}, {Proto::FLOAT16, 2}, {Proto::BFLOAT16, 2},
      {Proto::INT32, 4}, {Proto::INT64, 8},  {Proto::BOOL, 1}};
  const int type = tensor.data_type();
  if (!widths.contains(type)) return std::nullopt;
  const std::string& raw = tensor.raw_data();
  const size_t width = widths.at(type);
  if (raw.size() > width * kMostKnownElements)
    refuse("a tensor has more data than its shape holds");
  Elements elements;
  for (size_t start = 0; start + width <= raw.size(); start += width) {
    uint64_t bits = 0;
    for (size_t byte = width; byte-- > 0;)
      bits = (bits << 8) | static_cast<uint8_t>(raw[start + byte]);
    elements.push_back(from_bits(type, bits));
  }
  std::ranges::transform(tensor.float_data(), std::back_inserter(elements), as_typed);
  std::ranges::transform(tensor.int32_data(), std::back_inserter(elements),
                         [&](int32_t bits) { return from_bits(type, bits); });
  elements.insert(elements.end(), tensor.double_data().begin(), tensor.double_data().end());
  elements.insert(elements.end(), tensor.int64_data().begin(), tensor.int64_data().end());
  if (elements.empty()) return std::nullopt;
  if (std::ssize(elements) != product(shape)) {
    refuse("tensor {} is {}, but has {} elements", in_quotes(tensor.name()), shape_text(shape),
           elements.size());
  }
  return elements;
}

Stored stored_of(const Proto& tensor) {
  const Shape shape(tensor.dims().begin(), tensor.dims().end());
  check_lengths(shape);
  return {checked_name(tensor.name()), shape, tensor.data_type(), elements_of(tensor, shape)};
}

// Some exporters write an open length as -1.
Declared declared_of(const onnx::ValueInfoProto& info) {
  const onnx::TypeProto::Tensor& type = info.type().tensor_type();
  Declared declared = {checked_name(info.name()), type.elem_type()};
  if (!type.has_shape()) return declared;
  std::vector<Length>& shape = declared.shape.emplace();
  for (const onnx::TensorShapeProto::Dimension& dim : type.shape().dim()) {
    Length& length = shape.emplace_back();
    if (dim.has_dim_value() && dim.dim_value() >= 0) length.fixed = dim.dim_value();
    length.symbol = checked_name(dim.dim_param());
  }
  return declared;
}

// PyTorch's exporter records ": Model/layers.0: Layer/layers.0.up: Linear/linear: aten.linear". Its
// older one names the node "/layers.0/up/MatMul".
std::string module_of(const onnx::NodeProto& node, const NumberedFields& fields) {
  for (const auto& entry : fields.messages<onnx::StringStringEntryProto>(kOnnxNodeMetadata)) {
    if (entry.key() != "namespace") continue;
    const std::vector<std::string_view> frames = split_text(entry.value(), '/');
    if (frames.size() < 2) continue;
    const std::string_view frame = frames.end()[-2];
    return std::string(frame.substr(0, std::min<size_t>(frame.find(':'), kMaxNameBytes)));
  }
  const size_t last = node.name().rfind('/');
  if (!node.name().starts_with('/') || last == 0) return "";
  // A member of a container repeats the container's name: "/layer/layer.0/conv".
  std::vector<std::string_view> path;
  for (const std::string_view part :
       split_text(std::string_view(node.name()).substr(1, last - 1), '/')) {
    if (!path.empty() && part.starts_with(std::string(path.back()) + ".")) path.pop_back();
    path.push_back(part);
  }
  return fmt::format("{}", fmt::join(path, "."));
}

Body body_of(const onnx::GraphProto& graph, const std::stop_token& stop);

template <typename List>
NodeAttributes attributes_of(const List& list, const std::stop_token& stop) {
  NodeAttributes attributes;
  for (const onnx::AttributeProto& proto : list) {
    NodeAttribute attribute = {.numbers = {proto.ints().begin(), proto.ints().end()},
                               .text = proto.s().substr(0, kMaxNameBytes),
                               .reference = checked_name(proto.ref_attr_name())};
    std::ranges::transform(proto.floats(), std::back_inserter(attribute.numbers), as_typed);
    if (proto.has_i() || proto.type() == onnx::AttributeProto::INT) {
      attribute.numbers = {static_cast<double>(proto.i())};
    }
    if (proto.has_f() || proto.type() == onnx::AttributeProto::FLOAT) {
      attribute.numbers = {as_typed(proto.f())};
    }
    if (proto.has_t()) attribute.tensor = stored_of(proto.t());
    if (proto.has_g()) attribute.body = std::make_shared<Body>(body_of(proto.g(), stop));
    attributes.emplace(checked_name(proto.name()), std::move(attribute));
  }
  return attributes;
}

std::vector<Node> nodes_of(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& list,
                           const std::stop_token& stop) {
  if (list.size() > kMaxNodes) refuse("it has {} nodes; the limit is {}", list.size(), kMaxNodes);
  std::vector<Node> nodes;
  nodes.reserve(list.size());
  for (const onnx::NodeProto& node : list) {
    throw_if_stopped(stop);
    const NumberedFields fields(node);
    nodes.push_back({checked_name(node.name()), domain_of(node.domain()),
                     printable(checked_name(node.op_type())),
                     checked_name(fields.text(kOnnxNodeOverload)), module_of(node, fields),
                     checked_names(node.input()), checked_names(node.output()),
                     attributes_of(node.attribute(), stop)});
  }
  return nodes;
}

Body body_of(const onnx::GraphProto& graph, const std::stop_token& stop) {
  if (graph.sparse_initializer_size() > 0) refuse("sparse initializers are not supported");
  const int64_t tensors = int64_t{graph.input_size()} + graph.initializer_size() +
                          graph.value_info_size() + graph.output_size();
  if (tensors > kMaxTensors) refuse("it lists {} tensors; the limit is {}", tensors, kMaxTensors);
  Body body = {.nodes = nodes_of(graph.node(), stop)};
  std::ranges::transform(graph.input(), std::back_inserter(body.inputs), declared_of);
  std::ranges::transform(graph.initializer(), std::back_inserter(body.initializers), stored_of);
  for (const auto& info : graph.value_info()) body.declared.emplace(info.name(), declared_of(info));
  for (const auto& info : graph.output()) {
    body.outputs.push_back(checked_name(info.name()));
    body.declared.emplace(info.name(), declared_of(info));
  }
  return body;
}

int64_t standard_opset(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& list) {
  const auto found = std::ranges::find_if(
      list, [](const auto& opset) { return domain_of(opset.domain()).empty(); });
  return found == list.end() ? 0 : found->version();
}

void add_function(Model& model, const onnx::FunctionProto& proto, const std::stop_token& stop) {
  const NumberedFields fields(proto);
  Function function = {
      .body = {.nodes = nodes_of(proto.node(), stop), .outputs = checked_names(proto.output())},
      .defaults = attributes_of(fields.messages<onnx::AttributeProto>(kOnnxFunctionDefaults), stop),
      .opset = standard_opset(proto.opset_import())};
  for (const std::string& name : checked_names(proto.input()))
    function.body.inputs.push_back({name});
  for (const auto& info : fields.messages<onnx::ValueInfoProto>(kOnnxFunctionValueInfo)) {
    function.body.declared.emplace(info.name(), declared_of(info));
  }
  model.functions.emplace(std::tuple(domain_of(proto.domain()), printable(proto.name()),
                                     fields.text(kOnnxFunctionOverload)),
                          std::move(function));
}

}  // namespace
}  // namespace shardplan::onnx_import

namespace shardplan {

onnx_import::Model parse_onnx(std::string_view content, const std::stop_token& stop) {
  using namespace onnx_import;
  onnx::ModelProto proto;
  if (!proto.ParseFromString(without_weights(content))) refuse("this ONNX file is damaged");
  if (proto.opset_import().empty()) refuse("this ONNX file names no opset; is it cut short?");
  onnx_import::Model model = {printable(checked_name(proto.graph().name())),
                              standard_opset(proto.opset_import()), body_of(proto.graph(), stop)};
  for (const onnx::FunctionProto& function : proto.functions()) add_function(model, function, stop);
  return model;
}

}  // namespace shardplan
