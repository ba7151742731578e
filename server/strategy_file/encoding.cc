#include "server/strategy_file/encoding.h"

#include "base/errors.h"
#include "base/printable.h"
#include "base/text.h"
#include "mindspore_strategy.pb.h"

namespace shardplan {
namespace {

template <typename List>
void write_dims(List& list, const std::vector<int64_t>& values) {
  for (const int64_t value : values) list.add_dim(static_cast<int32_t>(value));
}

template <typename List>
std::vector<int64_t> read_dims(const List& list) {
  return {list.dim().begin(), list.dim().end()};
}

void write_slicing(mindspore::Slicing& message, const ParameterSlicing& parameter) {
  write_dims(*message.add_dev_matrix(), parameter.device_matrix);
  if (has_flat_map(parameter)) {
    mindspore::Axes& map = *message.add_tensor_map();
    for (const std::vector<int64_t>& axes : parameter.tensor_map) write_dims(map, axes);
  } else {
    for (const std::vector<int64_t>& axes : parameter.tensor_map) {
      write_dims(*message.add_tensor_map(), axes);
    }
    if (parameter.tensor_map.size() == 1) message.add_tensor_map();
  }
  write_dims(*message.add_param_split_shape(), parameter.manual_split);
  message.add_indices_offset();
  message.set_field(static_cast<int32_t>(parameter.field));
  message.set_opt_weight_shard_step(static_cast<int32_t>(parameter.shard_step));
  message.set_opt_weight_shard_size(static_cast<int32_t>(parameter.shard_size));
}

ParameterSlicing read_slicing(const mindspore::Parameter& item) {
  const mindspore::Slicing& message = item.slicing();
  ParameterSlicing parameter = {.name = printable(item.name()),
                                .field = message.field(),
                                .shard_size = message.opt_weight_shard_size(),
                                .shard_step = message.opt_weight_shard_step()};
  if (message.dev_matrix_size() != 1) {
    refuse("parameter {} has {} device matrices, not 1", in_quotes(parameter.name),
           message.dev_matrix_size());
  }
  parameter.device_matrix = read_dims(message.dev_matrix(0));
  if (message.tensor_map_size() == 1) {
    for (const int64_t axis : message.tensor_map(0).dim()) parameter.tensor_map.push_back({axis});
  } else {
    for (const mindspore::Axes& axes : message.tensor_map()) {
      if (!axes.dim().empty()) parameter.tensor_map.push_back(read_dims(axes));
    }
  }
  if (message.param_split_shape_size() > 0) {
    parameter.manual_split = read_dims(message.param_split_shape(0));
  }
  return parameter;
}

StrategyFile parse_strategy_protobuf(const std::string& content) {
  mindspore::Strategies message;
  if (!message.ParsePartialFromString(content) || !message.IsInitialized()) {
    refuse("it is not a whole MindSpore strategy file, in protobuf or in JSON");
  }
  StrategyFile file;
  for (const mindspore::Node& item : message.nodes()) {
    NodeStrategy& node =
        file.nodes.emplace_back(NodeStrategy{printable(item.name()), item.strategy().stage()});
    for (const mindspore::Sizes& input : item.strategy().counts()) {
      node.counts.push_back(read_dims(input));
    }
  }
  for (const mindspore::Parameter& item : message.parameters()) {
    file.parameters.push_back(read_slicing(item));
  }
  return file;
}

}  // namespace

std::string strategy_protobuf(const StrategyFile& file) {
  mindspore::Strategies message;
  message.set_current_stage(1);
  for (const NodeStrategy& node : file.nodes) {
    mindspore::Node& item = *message.add_nodes();
    item.set_name(node.name);
    item.mutable_strategy()->set_stage(static_cast<uint32_t>(node.stage));
    for (const std::vector<int64_t>& counts : node.counts) {
      write_dims(*item.mutable_strategy()->add_counts(), counts);
    }
  }
  for (const ParameterSlicing& parameter : file.parameters) {
    mindspore::Parameter& item = *message.add_parameters();
    item.set_name(parameter.name);
    write_slicing(*item.mutable_slicing(), parameter);
  }
  return message.SerializeAsString();
}

StrategyFile parse_strategy_file(const std::string& content, std::vector<std::string>& warnings,
                                 const std::stop_token& stop) {
  if (trim(content).empty()) refuse("it is empty");
  if (content.size() > kMaxStrategyFileBytes) {
    refuse("it has {} bytes; the limit is {}", content.size(), kMaxStrategyFileBytes);
  }
  // The tag of current_stage, which protobuf writes first and JSON cannot hold.
  constexpr char kFirstTag = '\x08';
  if (content.starts_with(kFirstTag) || content.find('{') == std::string::npos) {
    return parse_strategy_protobuf(content);
  }
  return parse_strategy_json(content, warnings, stop);
}

}  // namespace shardplan
