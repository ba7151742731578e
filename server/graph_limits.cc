#include "server/graph_limits.h"

#include <algorithm>
#include <string>
#include <string_view>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "base/errors.h"
#include "base/json.h"
#include "planner/graph/graph.h"

namespace shardplan {
namespace {

void check_name_length(const std::string& name, std::string_view list, int index) {
  if (std::ssize(name) <= kMaxNameBytes) return;
  refuse("{}[{}] has a name of {} bytes; the limit is {}", list, index, name.size(), kMaxNameBytes);
}

// The API's messages do not contain themselves, so this recursion is shallow.
void count_values(std::string_view bytes, const google::protobuf::Descriptor& type,
                  int64_t& values) {
  using Wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               count(bytes));
  while (const uint32_t tag = input.ReadTag()) {
    if (++values > kMaxJsonValues) return;
    if (Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_START_GROUP)
        refuse("the message has a group, which proto3 lacks");
      if (!Wire::SkipField(&input, tag)) return;
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length) || !input.Skip(length)) return;
    const auto* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    if (field == nullptr) continue;
    if (field->is_packable()) values += length;
    if (const auto* inner = field->message_type()) {
      count_values(bytes.substr(input.CurrentPosition() - length, length), *inner, values);
    }
  }
}

}  // namespace

void check_value_count(std::string_view bytes, const google::protobuf::Descriptor& type) {
  int64_t values = 0;
  count_values(bytes, type, values);
  if (values > kMaxJsonValues) refuse("the message is past the limit of {} values", kMaxJsonValues);
}

void check_graph_limits(const v1::Graph& graph) {
  if (graph.operators_size() > kMaxOperators) {
    refuse("the graph has {} operators; the limit is {}", graph.operators_size(), kMaxOperators);
  }
  int64_t tensors = 0;
  for (int index = 0; index < graph.tensors_size(); ++index) {
    const v1::Tensor& tensor = graph.tensors(index);
    if (tensor.kind() != "activation") ++tensors;  // which is counted where it is written
    check_name_length(tensor.name(), "tensors", index);
    for (const std::string& alias : tensor.aliases()) check_name_length(alias, "tensors", index);
  }
  for (int index = 0; index < graph.operators_size(); ++index) {
    const v1::Operator& op = graph.operators(index);
    tensors += std::max(1, op.outputs_size());
    check_name_length(op.name(), "operators", index);
    for (const std::string& output : op.outputs()) check_name_length(output, "operators", index);
  }
  tensors = std::max<int64_t>(tensors, graph.tensors_size());
  if (tensors > kMaxTensors) {
    refuse("the graph has {} tensors; the limit is {}", tensors, kMaxTensors);
  }
}

}  // namespace shardplan
