#include "planner/placement/csv.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <csv.h>
#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/spelling.h"
#include "base/text.h"

namespace shardplan {
namespace {

using Cells = std::vector<std::string>;

constexpr std::string_view kSeparators = ",;\t|";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr int kMostLinesAboveHeader = 100;

// Removes the first line, with its end, from the text.
std::string_view take_line(std::string_view& text) {
  size_t length = std::min(text.find_first_of("\r\n"), text.size());
  length += text.substr(length).starts_with("\r\n") ? 2 : 1;
  const std::string_view line = text.substr(0, length);
  text.remove_prefix(line.size());
  return line;
}

// libcsv, fed one line at a time so that lines can be counted.
class RowReader {
 public:
  explicit RowReader(char separator) {
    csv_init(&parser_, CSV_REPALL_NL | CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser_, separator);
  }
  RowReader(const RowReader&) = delete;
  RowReader& operator=(const RowReader&) = delete;
  ~RowReader() { csv_free(&parser_); }

  // The next row, which spans lines if a quoted cell does. Nothing if its quotes are wrong.
  std::optional<Cells> take_row(std::string_view& text, int64_t& lines) {
    is_complete_ = false;
    while (!is_complete_ && !text.empty()) {
      const std::string_view line = take_line(text);
      ++lines;
      if (csv_parse(&parser_, line.data(), line.size(), add_cell, end_row, this) != line.size()) {
        return std::nullopt;
      }
    }
    if (!is_complete_ && csv_fini(&parser_, add_cell, end_row, this) != 0) return std::nullopt;
    return std::exchange(cells_, {});
  }

 private:
  static void add_cell(void* cell, size_t length, void* reader) {
    static_cast<RowReader*>(reader)->cells_.emplace_back(
        trim({static_cast<const char*>(cell), length}));
  }
  static void end_row(int /*ending*/, void* reader) {
    static_cast<RowReader*>(reader)->is_complete_ = true;
  }

  csv_parser parser_{};
  Cells cells_;
  bool is_complete_ = false;
};

bool has_column(const Cells& header, std::string_view alternatives) {
  return std::ranges::any_of(split_text(alternatives, '|'), [&](std::string_view name) {
    return std::ranges::any_of(header, [&](const auto& cell) { return is_same_word(cell, name); });
  });
}

struct Header {
  char separator = ',';
  Cells cells;
  int64_t line = 0;
  Cells missing;
};

// Removes the header and all above it from the text.
Header take_header(std::string_view& text, const CsvColumns& columns) {
  Header best = {.missing = columns.required};
  for (int64_t line = 1; line <= kMostLinesAboveHeader && !text.empty(); ++line) {
    const std::string_view whole = take_line(text);
    for (const char separator : kSeparators) {
      std::string_view rest = whole;
      int64_t lines = 0;
      Header header = {separator, RowReader(separator).take_row(rest, lines).value_or(Cells()),
                       line, columns.required};
      std::erase_if(header.missing,
                    [&](const auto& name) { return has_column(header.cells, name); });
      if (header.missing.empty()) return header;
      if (header.missing.size() < best.missing.size()) best = std::move(header);
    }
  }
  for (std::string& name : best.missing) name = split_text(name, '|').front();
  if (best.line == 0)
    refuse("there is no header; it needs the columns {}", fmt::join(best.missing, ", "));
  refuse("line {}: the header has no column {}", best.line, fmt::join(best.missing, " and no "));
}

Cells known_names(const CsvColumns& columns) {
  Cells known = columns.optional;
  for (const std::string& alternatives : columns.required) {
    for (const std::string_view name : split_text(alternatives, '|')) known.emplace_back(name);
  }
  return known;
}

CsvRow::Sheet sheet_of(const Header& header, const CsvColumns& columns, Cells& ignored) {
  const Cells known = known_names(columns);
  CsvRow::Sheet sheet = {.separator = header.separator};
  for (const std::string& cell : header.cells) {
    const auto same =
        std::ranges::find_if(known, [&](const auto& name) { return is_same_word(cell, name); });
    if (same != known.end()) {
      if (std::ranges::count(sheet.columns, *same) > 0) {
        refuse("line {}: the header has the column {} twice", header.line, *same);
      }
      sheet.columns.push_back(*same);
      continue;
    }
    for (const std::string& name : columns.optional) {
      if (!is_near_miss(cell, name) || has_column(header.cells, name)) continue;
      refuse("line {}: there is no column {}; did you mean {}?", header.line, in_quotes(cell),
             name);
    }
    sheet.columns.emplace_back();
    if (!cell.empty()) ignored.push_back(in_quotes(cell));
  }
  return sheet;
}

// More cells than the header has are most often a number with a comma in it.
void check_width(const Cells& cells, const CsvRow::Sheet& sheet) {
  for (size_t extra = sheet.columns.size(); extra < cells.size(); ++extra) {
    if (cells[extra].empty()) continue;
    refuse("it has {} cells, but the header has {}", cells.size(), sheet.columns.size());
  }
}

}  // namespace

std::vector<std::string> read_csv(std::string_view text, const CsvColumns& columns,
                                  const std::function<void(const CsvRow&)>& visit,
                                  const std::stop_token& stop) {
  if (text.find('\0') != std::string_view::npos)
    refuse("this is not text in UTF-8; save it as CSV in that");
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  const Header header = take_header(text, columns);
  Cells ignored;
  CsvRow::Sheet sheet = sheet_of(header, columns, ignored);
  RowReader reader(header.separator);
  for (int64_t lines = header.line; !text.empty();) {
    throw_if_stopped(stop);
    const int64_t line = lines + 1;
    try {
      const std::optional<Cells> cells = reader.take_row(text, lines);
      if (!cells) refuse("a quote is not closed, or stands inside a cell");
      if (std::ranges::all_of(*cells, &std::string::empty)) continue;
      check_width(*cells, sheet);
      visit(CsvRow(sheet, *cells, line));
    } catch (const BadInput& error) {
      refuse("line {}: {}", line, error.what());
    }
  }
  if (ignored.empty()) return {};
  return {fmt::format("these columns are ignored: {}", fmt::join(ignored, ", "))};
}

std::string csv_cell(std::string_view text) {
  if (text.find_first_of(",\"\r\n") == std::string_view::npos && trim(text) == text) {
    return std::string(text);
  }
  std::string quoted(csv_write(nullptr, 0, text.data(), text.size()), ' ');
  csv_write(quoted.data(), quoted.size(), text.data(), text.size());
  return quoted;
}

}  // namespace shardplan
