// Telling what kind of model a file holds.
#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "shardplan/v1/graph.pb.h"

namespace shardplan {

// The graph in a graph file, JSON or binary; nothing for other JSON, such as a config.json.
// Throws BadInput, naming the place, if the file is malformed. A warning names any keys that it
// ignores.
std::optional<v1::Graph> parse_graph_file(const std::string& content,
                                          const std::stop_token& stop = {},
                                          std::vector<std::string>* warnings = nullptr);

}  // namespace shardplan
