#include "planner/placement/graphs/graph_file.h"

#include <algorithm>
#include <initializer_list>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan::graphs {
namespace {

std::optional<Format> format_by_name(std::string_view file_name) {
  std::string name = lower_case(file_name);
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  const auto ends_in = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](auto ending) { return name.ends_with(ending); });
  };
  if (ends_in({".graph", ".mgraph", ".metis"})) return Format::kMetis;
  if (ends_in({".csv", ".tsv", ".edges", ".edgelist", ".el", ".cites"})) return Format::kEdges;
  return std::nullopt;
}

}  // namespace

GraphFile read_graph_file(std::string_view name, std::string_view text,
                          std::optional<Format> format, const std::stop_token& stop) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  if (text.find('\0') != std::string_view::npos)
    refuse("this is not text in UTF-8; save it in that");
  if (text.starts_with(kMark)) text.remove_prefix(kMark.size());
  if (text.starts_with("%%MatrixMarket")) {
    refuse("line 1: Matrix Market is not read; without its banner and sizes it is an edge list");
  }
  if (format == Format::kEdges) return read_edge_list(text, /*may_be_ragged=*/true, stop);
  if (format == Format::kMetis) return read_metis_file(text, stop);

  format = format_by_name(name);
  if (format == Format::kEdges) return read_edge_list(text, /*may_be_ragged=*/false, stop);
  // An edge list hardly ever passes: both counts must be right, and every edge listed twice.
  // The row "1 0" does, as a graph without edges.
  try {
    GraphFile file = read_metis_file(text, stop);
    if (format || !file.edges.sources.empty()) return file;
  } catch (const BadInput& error) {
    if (format) refuse("{} (read as METIS by its name; see --format)", error.what());
  }
  return read_edge_list(text, /*may_be_ragged=*/false, stop);
}

}  // namespace shardplan::graphs
