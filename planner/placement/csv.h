// Tables as people and spreadsheets save them: any of , ; tab and | between cells, a header in any
// letter case and order, titles above it, blank rows and any line ends.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace shardplan {

// Names are in lower case, with `_` between words.
struct CsvColumns {
  std::vector<std::string> required;  // "upper|end" asks for either
  std::vector<std::string> optional;
};

// Its readers throw BadInput, naming the column and the cell.
class CsvRow {
 public:
  // What the rows of one file share.
  struct Sheet {
    char separator = ',';
    std::vector<std::string> columns;  // by position; empty where one is ignored
    char decimal_mark = 0;             // once a number has shown it
  };

  CsvRow(Sheet& sheet, std::span<const std::string> cells, int64_t line)
      : sheet_(sheet), cells_(cells), line_(line) {}

  int64_t line() const { return line_; }

  // Whether the file has the column, and this cell is not blank.
  bool has(std::string_view column) const { return !cell(column).empty(); }

  // Not blank, and valid UTF-8.
  std::string text(std::string_view column) const;

  // Digits may be grouped, and the decimal mark may be a comma, wherever that has one reading.
  int64_t integer(std::string_view column, int64_t least, int64_t most) const;
  double number(std::string_view column, double least, double most) const;

 private:
  std::string_view cell(std::string_view column) const;

  Sheet& sheet_;
  std::span<const std::string> cells_;
  int64_t line_;
};

// Visits each row below the header. A BadInput, also one from `visit`, gets the row's line number.
// Returns warnings, which name the columns that it ignores.
std::vector<std::string> read_csv(std::string_view text, const CsvColumns& columns,
                                  const std::function<void(const CsvRow&)>& visit,
                                  const std::stop_token& stop = {});

// A cell for a file with commas, quoted if it needs that.
std::string csv_cell(std::string_view text);

}  // namespace shardplan
