// Edge lists have their own reader: they are mostly not CSV, and may have ten million rows.
#include <array>
#include <cctype>

#include "base/spelling.h"
#include "base/text.h"
#include "planner/placement/graphs/graph_file.h"
#include "planner/placement/graphs/lines.h"

namespace shardplan::graphs {
namespace {

using EdgeCells = std::vector<std::string_view>;

constexpr int kMostTitleRows = 20;
constexpr auto kSourceNames = std::to_array<std::string_view>(
    {"source", "src", "from", "source_id", "src_id", "from_id", "from_node", "FromNodeId"});
constexpr auto kTargetNames =
    std::to_array<std::string_view>({"target", "dst", "dest", "destination", "to", "target_id",
                                     "dst_id", "to_id", "to_node", "ToNodeId"});

// The first of ; | tab and comma that the line has outside quotes, or else a space. Cuts off a
// comment, and the attributes that NetworkX writes in braces.
char find_separator(std::string_view& line) {
  constexpr std::string_view kByRank = " ,\t|;";
  size_t rank = 0;
  bool is_quoted = false;
  for (size_t index = 0; index < line.size(); ++index) {
    const char one = line[index];
    if (one >= '0' && one <= '9') continue;
    if (one == '"') is_quoted = !is_quoted;
    if (is_quoted) continue;
    if ((one == '#' || one == '{') && index > 0 && is_blank(line[index - 1])) {
      line = line.substr(0, index);
    } else if (const size_t found = kByRank.find(one); found != std::string_view::npos) {
      const bool is_padding =
          one == '\t' && (index + 1 == line.size() || (index > 0 && line[index - 1] == ','));
      if (!is_padding) rank = std::max(rank, found);
    }
  }
  return kByRank[rank];
}

std::string_view bare(std::string_view cell) {
  while (!cell.empty() && (is_blank(cell.front()) || cell.front() == '"')) cell.remove_prefix(1);
  while (!cell.empty() && (is_blank(cell.back()) || cell.back() == '"')) cell.remove_suffix(1);
  return cell;
}

// Empty cells at the end are left out. Tabs count as blanks unless a header has named columns.
void split_cells(std::string_view line, bool has_columns, EdgeCells& cells) {
  const char separator = find_separator(line);
  if (separator == ' ' || (separator == '\t' && !has_columns)) {
    split_words(line, cells);
  } else {
    cells.clear();
    bool is_quoted = false;
    size_t begin = 0;
    for (size_t end = 0; end < line.size(); ++end) {
      if (line[end] == '"') is_quoted = !is_quoted;
      if (line[end] != separator || is_quoted) continue;
      cells.push_back(line.substr(begin, end - begin));
      begin = end + 1;
    }
    cells.push_back(line.substr(begin));
  }
  for (std::string_view& cell : cells) cell = bare(cell);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

bool looks_numeric(std::string_view cell) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  return !cell.empty() && std::isdigit(static_cast<unsigned char>(cell.front())) != 0;
}

std::optional<size_t> column_named(const EdgeCells& cells,
                                   std::span<const std::string_view> names) {
  for (const std::string_view name : names) {
    for (size_t column = 0; column < cells.size(); ++column) {
      if (is_same_word(cells[column], name)) return column;
    }
  }
  return std::nullopt;
}

struct EdgeColumns {
  size_t source = 0;
  size_t target = 1;
  bool are_named = false;
};

// Moves past a header that names both columns, with any titles above it, or else past a first row
// that has no number where the ids belong.
EdgeColumns skip_header(Lines& lines) {
  Lines ahead = lines;
  EdgeCells cells;
  for (int row = 0; row < kMostTitleRows;) {
    const std::optional<std::string_view> line = ahead.next();
    if (!line) break;
    split_cells(*line, /*has_columns=*/true, cells);
    if (cells.empty()) continue;
    const std::optional<size_t> source = column_named(cells, kSourceNames);
    const std::optional<size_t> target = column_named(cells, kTargetNames);
    const bool has_numbers = std::ranges::any_of(cells, looks_numeric);
    if (source && target && !has_numbers) {
      lines = ahead;
      return {*source, *target, true};
    }
    split_cells(*line, /*has_columns=*/false, cells);
    if (cells.empty() || looks_numeric(cells.front())) break;
    if (row++ > 0 || has_numbers || cells.size() < 2) continue;
    if (cells.front().empty()) {
      refuse("line {}: the first column has no name; name those of the ids source and target",
             ahead.number());
    }
    lines = ahead;
  }
  return {};
}

VertexId id_in(const EdgeCells& cells, size_t column, std::string_view role, int64_t line) {
  if (column >= cells.size() || cells[column].empty()) {
    refuse("line {}: the {} is missing; an edge needs two ids", line, role);
  }
  const std::optional<VertexId> id = parse_whole(cells[column]);
  if (!id) {
    refuse("line {}: the {} must be a whole number from 0 to 2^64 - 1, in digits alone, not {}",
           line, role, in_quotes(cells[column]));
  }
  return *id;
}

}  // namespace

GraphFile read_edge_list(std::string_view text, bool may_be_ragged, const std::stop_token& stop) {
  Lines lines(text, stop);
  const EdgeColumns columns = skip_header(lines);
  GraphFile file{.format = Format::kEdges};
  EdgeCells cells;
  size_t first_width = 0;
  size_t widest = 0;
  while (const std::optional<std::string_view> line = lines.next()) {
    split_cells(*line, columns.are_named, cells);
    if (cells.empty() || is_comment(cells.front())) continue;
    file.edges.sources.push_back(id_in(cells, columns.source, "source", lines.number()));
    file.edges.targets.push_back(id_in(cells, columns.target, "target", lines.number()));
    if (first_width == 0) first_width = cells.size();
    widest = std::max(widest, cells.size());
    if (cells.size() != first_width && !may_be_ragged && !columns.are_named) {
      refuse(
          "line {}: it has {} cells, but the first edge has {}; --format edges reads the first two "
          "of each row, and --format metis reads lists of neighbours",
          lines.number(), cells.size(), first_width);
    }
  }
  if (widest > 2) {
    file.warnings.push_back(
        fmt::format("edges run from column {} to column {}; the other columns are ignored",
                    columns.source + 1, columns.target + 1));
  }
  return file;
}

}  // namespace shardplan::graphs
