#include "server/model_file.h"

#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "base/text.h"
#include "base/within.h"
#include "server/graph_limits.h"
#include "server/graph_messages.h"
#include "server/json_messages.h"

namespace shardplan {
namespace {

using Json = nlohmann::json;

// The tag of `format_version`, which cannot start a JSON text.
constexpr char kBinaryGraphStart = 0x08;

v1::Graph parse_binary_graph(const std::string& content) {
  check_value_count(content, *v1::Graph::descriptor());
  v1::Graph graph;
  if (!graph.ParseFromString(content) || graph.operators().empty()) {
    refuse("this is neither a config.json nor a whole graph file");
  }
  return graph;
}

// Rewrites what a graph file may say more briefly than proto3 JSON does. Anything of an unexpected
// shape is left for read_message to refuse.
void expand_shorthands(Json& graph, const std::stop_token& stop) {
  Json& operators = graph["operators"];
  for (size_t i = 0; operators.is_array() && i < operators.size(); ++i) {
    throw_if_stopped(stop);
    const auto attributes = operators[i].find("attributes");
    if (attributes == operators[i].end() || !attributes->is_object()) continue;
    *attributes =
        within(fmt::format("operators[{}]", i), [&] { return typed_attributes(*attributes); });
  }
  for (Json& tensor : graph["tensors"]) {
    for (const std::string dim : {"batch_dim", "sequence_dim"}) {
      if (tensor.contains(dim) && tensor[dim].is_null()) tensor["no_" + dim] = true;
    }
  }
}

}  // namespace

std::optional<v1::Graph> parse_graph_file(const std::string& content, const std::stop_token& stop,
                                          std::vector<std::string>* warnings) {
  if (content.starts_with(kBinaryGraphStart)) return parse_binary_graph(content);

  Json json = parse_json(content, stop);
  if (json.contains("stages") && json.contains("fingerprint")) {
    refuse("this is a saved plan, not a model");
  }
  if (json.contains("model_type")) return std::nullopt;
  // A later version may have any keys, so its number is looked at first.
  if (json.contains("format_version") && json["format_version"].is_number_integer()) {
    check_format_version(json["format_version"].get<int64_t>());
  } else if (!json.contains("operators")) {
    return std::nullopt;
  }
  expand_shorthands(json, stop);
  v1::Graph graph;
  const JsonField file = JsonField::of(std::move(json));
  read_message(file, graph, stop);
  if (warnings != nullptr) file.warn_of_extra_keys(*warnings);
  return graph;
}

}  // namespace shardplan
