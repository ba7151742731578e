// Reading a graph from an edge list or a METIS file, as docs/partition.md describes them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "planner/placement/graphs/digraph.h"

namespace shardplan::graphs {

enum class Format : uint8_t { kEdges, kMetis };

struct GraphFile {
  Format format = Format::kEdges;
  Edges edges;
  std::vector<std::string> warnings;
};

// Without a format, the name tells it, or else the content. Throws BadInput with a line number.
GraphFile read_graph_file(std::string_view name, std::string_view text,
                          std::optional<Format> format = {}, const std::stop_token& stop = {});

// With `may_be_ragged`, rows may differ in how many further cells they have. Without, that is
// refused, as it is the mark of a METIS file or of a missing id.
GraphFile read_edge_list(std::string_view text, bool may_be_ragged, const std::stop_token& stop);

GraphFile read_metis_file(std::string_view text, const std::stop_token& stop);

}  // namespace shardplan::graphs
