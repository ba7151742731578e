// A header "vertices edges [fmt [ncon]]", and then a line of neighbours for each vertex.
#include "base/text.h"
#include "planner/placement/graphs/graph_file.h"
#include "planner/placement/graphs/lines.h"

namespace shardplan::graphs {
namespace {

using Words = std::vector<std::string_view>;

struct MetisHeader {
  int64_t line = 0;
  uint64_t vertices = 0;
  uint64_t edges = 0;
  size_t leading = 0;  // the vertex's size and weights, before its neighbours
  size_t stride = 1;   // 2 where each neighbour has a weight
};

uint64_t number_in(std::string_view word, std::string_view what, uint64_t least, uint64_t most,
                   int64_t line) {
  const std::optional<uint64_t> value = parse_whole(word);
  if (!value || *value < least || *value > most) {
    refuse("line {}: {} must be a whole number from {} to {}, not {}", line, what, least, most,
           in_quotes(word));
  }
  return *value;
}

MetisHeader read_metis_header(Lines& lines) {
  constexpr uint64_t kMostWeights = 1000;
  Words words;
  while (words.empty()) {
    const std::optional<std::string_view> line = lines.next();
    if (!line) refuse("the graph has no edges and no vertices");
    split_words(*line, words);
  }
  const int64_t line = lines.number();
  if (words.size() < 2 || words.size() > 4) {
    refuse("line {}: a METIS file begins with \"vertices edges [fmt [ncon]]\"", line);
  }
  MetisHeader header{line, number_in(words[0], "the count of vertices", 1, kMostVertices, line),
                     number_in(words[1], "the count of edges", 0, kMostEdges / 2, line)};
  if (words.size() == 2) return header;
  if (words[2].size() > 3 || words[2].find_first_not_of("01") != std::string_view::npos) {
    refuse("line {}: fmt must be up to three digits, each 0 or 1, not {}", line,
           in_quotes(words[2]));
  }
  const uint64_t code = number_in(words[2], "fmt", 0, 111, line);
  const uint64_t weights =
      words.size() == 4 ? number_in(words[3], "ncon", 0, kMostWeights, line) : 1;
  header.leading = (code / 100) + ((code / 10 % 10) * std::max<uint64_t>(weights, 1));
  header.stride = 1 + (code % 10);
  return header;
}

void read_neighbours(const Words& words, const MetisHeader& header, int64_t line, Lists& lists) {
  if (words.size() < header.leading || (words.size() - header.leading) % header.stride != 0) {
    refuse("line {}: fmt asks for {} numbers and then {} for each neighbour, but there are {}",
           line, header.leading, header.stride, words.size());
  }
  for (size_t index = 0; index < words.size(); ++index) {
    if (index < header.leading || (index - header.leading) % header.stride != 0) {
      number_in(words[index], "a weight", 0, INT64_MAX, line);
    } else {
      const uint64_t neighbour = number_in(words[index], "a neighbour", 1, header.vertices, line);
      lists.items.push_back(static_cast<int>(neighbour - 1));
    }
  }
  std::sort(lists.items.begin() + lists.starts.back(), lists.items.end());
  lists.close();
}

void check_symmetry(const Lists& lists, const std::vector<int>& line_of) {
  for (int vertex = 0; vertex < lists.count(); ++vertex) {
    for (const int neighbour : lists[vertex]) {
      if (neighbour < lists.count() && std::ranges::binary_search(lists[neighbour], vertex))
        continue;
      refuse("line {}: vertex {} lists {}, which does not list it; a METIS graph is undirected",
             line_of[vertex], vertex + 1, neighbour + 1);
    }
  }
}

}  // namespace

GraphFile read_metis_file(std::string_view text, const std::stop_token& stop) {
  Lines lines(text, stop);
  const MetisHeader header = read_metis_header(lines);
  Lists lists;
  std::vector<int> line_of;
  Words words;
  while (const std::optional<std::string_view> line = lines.next()) {
    split_words(*line, words);
    if (line_of.size() < header.vertices) {
      read_neighbours(words, header, lines.number(), lists);
      line_of.push_back(static_cast<int>(lines.number()));
    } else if (!words.empty()) {
      refuse("line {}: the header counts only {} vertices", lines.number(), header.vertices);
    }
  }
  // An editor may have dropped the last line, if it was blank.
  const bool lacks_blank = line_of.size() + 1 == header.vertices && header.leading == 0 &&
                           lists.items.size() == 2 * header.edges;
  if (line_of.size() < header.vertices && !lacks_blank) {
    refuse("line {}: the header counts {} vertices, but {} lines follow it", header.line,
           header.vertices, line_of.size());
  }
  check_symmetry(lists, line_of);
  if (lists.items.size() != 2 * header.edges) {
    refuse("line {}: the header counts {} edges, so {} neighbours, but {} are listed", header.line,
           header.edges, 2 * header.edges, lists.items.size());
  }

  GraphFile file{.format = Format::kMetis};
  file.edges.sources.reserve(lists.items.size());
  file.edges.targets.reserve(lists.items.size());
  for (int vertex = 0; vertex < lists.count(); ++vertex) {
    if (lists.length(vertex) == 0) file.edges.vertices.push_back(vertex + 1);
    for (const int neighbour : lists[vertex]) {
      file.edges.sources.push_back(vertex + 1);
      file.edges.targets.push_back(neighbour + 1);
    }
  }
  file.edges.vertices.push_back(header.vertices);
  if (header.leading > 0 || header.stride > 1) {
    file.warnings.emplace_back("the file's weights are ignored: a vertex weighs its in-edges");
  }
  return file;
}

}  // namespace shardplan::graphs
