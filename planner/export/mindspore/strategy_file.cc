#include "planner/export/mindspore/strategy_file.h"

#include <algorithm>
#include <limits>
#include <map>

#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"

namespace shardplan {
namespace {

constexpr const char* kNodeSection = "parallel_strategy_item";
constexpr const char* kParameterSection = "parallel_layout_item";
constexpr int64_t kLargestFileNumber = std::numeric_limits<int32_t>::max();

std::vector<int64_t> integers_in(const JsonField& list, int64_t least) {
  const std::vector<JsonField> items = list.items();
  std::vector<int64_t> values;
  values.reserve(items.size());
  for (const JsonField& item : items) values.push_back(item.integer(least, kLargestFileNumber));
  return values;
}

int64_t integer_or_zero(const JsonField& item, std::string_view key, int64_t least) {
  const std::optional<JsonField> field = item.find(key);
  return field ? field->integer(least, kLargestFileNumber) : 0;
}

NodeStrategy node_from_json(const std::string& name, const JsonField& item) {
  item.expect_keys(std::vector<std::string>{"stage", "parallel_strategy"});
  NodeStrategy node = {.name = name, .stage = integer_or_zero(item, "stage", 0)};
  for (const JsonField& input : item.at("parallel_strategy").items()) {
    node.counts.push_back(integers_in(input, 1));
  }
  return node;
}

ParameterSlicing slicing_from_json(const std::string& name, const JsonField& item) {
  item.expect_keys(std::vector<std::string>{"dev_matrix", "tensor_map", "tensor_shape", "field",
                                            "opt_weight_shard_step", "opt_weight_shard_size",
                                            "param_split_shape", "indices_offset"});
  ParameterSlicing parameter = {.name = name,
                                .device_matrix = integers_in(item.at("dev_matrix"), 1),
                                .field = integer_or_zero(item, "field", 0),
                                .shard_size = integer_or_zero(item, "opt_weight_shard_size", -1),
                                .shard_step = integer_or_zero(item, "opt_weight_shard_step", 0)};
  for (const int64_t axis : integers_in(item.at("tensor_map"), -1)) {
    parameter.tensor_map.push_back({axis});
  }
  if (const auto shape = item.find("tensor_shape")) parameter.shape = integers_in(*shape, 0);
  if (const auto rows = item.find("param_split_shape")) {
    parameter.manual_split = integers_in(*rows, 0);
  }
  return parameter;
}

nlohmann::ordered_json slicing_to_json(const ParameterSlicing& parameter) {
  if (!has_flat_map(parameter)) {
    throw NoSolution(fmt::format(
        "parameter {} has a dimension split over axes that are not neighbours, which only the "
        "protobuf file can hold; choose a name that does not end in .json",
        in_quotes(parameter.name)));
  }
  std::vector<int64_t> map;
  map.reserve(parameter.tensor_map.size());
  for (const std::vector<int64_t>& axes : parameter.tensor_map) map.push_back(axes.front());
  return {{"dev_matrix", parameter.device_matrix},
          {"tensor_map", map},
          {"tensor_shape", parameter.shape.value_or(Shape())},
          {"field", parameter.field},
          {"opt_weight_shard_step", parameter.shard_step},
          {"opt_weight_shard_size", parameter.shard_size}};
}

// An item to a line. Of two with one name the last stays, as when MindSpore merges stages.
std::string section_text(const std::vector<std::pair<std::string, std::string>>& items) {
  std::map<std::string_view, size_t> last;
  for (size_t index = 0; index < items.size(); ++index) last[items[index].first] = index;
  std::string text;
  for (size_t index = 0; index < items.size(); ++index) {
    const auto& [name, value] = items[index];
    if (last[name] != index) continue;
    text +=
        fmt::format("{}\n    {}: {}", text.empty() ? "" : ",", nlohmann::json(name).dump(), value);
  }
  return "{" + text + "\n  }";
}

}  // namespace

std::string_view primitive_of_node(std::string_view node) {
  if (node.starts_with("Default/")) node.remove_prefix(node.rfind('/') + 1);
  return node.substr(0, node.find_first_of("_-"));
}

bool has_flat_map(const ParameterSlicing& parameter) {
  return std::ranges::all_of(parameter.tensor_map,
                             [](const std::vector<int64_t>& axes) { return axes.size() == 1; });
}

std::string strategy_json(const StrategyFile& file) {
  std::vector<std::pair<std::string, std::string>> nodes;
  nodes.reserve(file.nodes.size());
  for (const NodeStrategy& node : file.nodes) {
    const nlohmann::ordered_json item = {{"stage", node.stage}, {"parallel_strategy", node.counts}};
    nodes.emplace_back(node.name, item.dump());
  }
  std::vector<std::pair<std::string, std::string>> parameters;
  parameters.reserve(file.parameters.size());
  for (const ParameterSlicing& parameter : file.parameters) {
    parameters.emplace_back(parameter.name, slicing_to_json(parameter).dump());
  }
  return fmt::format("{{\n  \"current_stage\": 1,\n  \"{}\": {},\n  \"{}\": {}\n}}\n", kNodeSection,
                     section_text(nodes), kParameterSection, section_text(parameters));
}

StrategyFile parse_strategy_json(std::string_view text, std::vector<std::string>& warnings,
                                 const std::stop_token& stop) {
  const nlohmann::json document = parse_json(text, stop);
  const JsonField root = JsonField::of(document);
  const std::vector<std::string> other_sections = {
      "parallel_out_strategy_item", "parallel_layout_value_item", "parallel_out_layout_value_item",
      "parallel_newshape_layout_value_item", "parallel_out_newshape_layout_value_item"};
  std::vector<std::string> known = other_sections;
  known.insert(known.end(), {"current_stage", kNodeSection, kParameterSection});
  root.expect_keys(known);

  const auto for_each_item = [&](const std::string& key, const auto& read) {
    const std::optional<JsonField> section = root.find(key);
    if (!section) return;
    if (!document.at(key).is_object()) section->reject("an object, keyed by name");
    for (const auto& item : document.at(key).items()) {
      throw_if_stopped(stop);
      read(item.key(), section->at(item.key()));
    }
  };
  StrategyFile file;
  for_each_item(kNodeSection, [&](const std::string& name, const JsonField& item) {
    file.nodes.push_back(node_from_json(name, item));
  });
  for_each_item(kParameterSection, [&](const std::string& name, const JsonField& item) {
    file.parameters.push_back(slicing_from_json(name, item));
  });
  for (const std::string& section : other_sections) {
    for_each_item(section,
                  [&](const std::string& name, const JsonField&) { file.unread.push_back(name); });
  }
  root.warn_of_extra_keys(warnings);
  return file;
}

}  // namespace shardplan
