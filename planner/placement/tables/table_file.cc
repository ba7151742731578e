#include "planner/placement/tables/table_file.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <utility>

#include "base/errors.h"
#include "base/text.h"
#include "device_matrix/device_matrix.h"
#include "planner/placement/csv.h"

namespace shardplan::tables {
namespace {

// Nothing for a blank cell. "Row wise" and "ROW_WISE" are "row-wise".
template <typename Value>
std::optional<Value> read_word(const CsvRow& row, std::string_view column,
                               std::initializer_list<std::pair<std::string_view, Value>> words) {
  if (!row.has(column)) return std::nullopt;
  std::string word = lower_case(row.text(column));
  std::ranges::replace_if(word, [](char letter) { return letter == '_' || letter == ' '; }, '-');
  std::vector<std::string> known;
  known.reserve(words.size());
  for (const auto& [name, value] : words) {
    if (name == word) return value;
    known.emplace_back(name);
  }
  refuse("{} cannot be {}; {}", column, in_quotes(row.text(column)), suggestion(word, known));
}

Table read_table_row(const CsvRow& row, int element_bytes) {
  Table table{.name = row.text("name"),
              .rows = row.integer("rows", 1, kMostRows),
              .dim = row.integer("dim", 1, kMostColumns),
              .pooling_factor = row.number("pooling_factor", 0, kMostPooling)};
  if (row.has("features")) table.features = row.integer("features", 1, kMostFeatures);
  table.sequence =
      read_word<bool>(row, "output", {{"pooled", false}, {"sequence", true}}).value_or(false);
  table.element_bytes =
      row.has("precision") ? precision_bytes(row.text("precision")) : element_bytes;
  table.sharding = read_word<Sharding>(row, "sharding",
                                       {{"replicated", Sharding::kReplicated},
                                        {"whole", Sharding::kWhole},
                                        {"row-wise", Sharding::kRowWise},
                                        {"column-wise", Sharding::kColumnWise},
                                        {"data-parallel", Sharding::kReplicated},
                                        {"table-wise", Sharding::kWhole}});
  table.tier = read_word<Tier>(
      row, "tier", {{"device", Tier::kDevice}, {"host", Tier::kHost}, {"server", Tier::kServer}});
  if (row.has("shards")) table.shards = row.integer("shards", 1, kMaxDevices);
  return table;
}

}  // namespace

TableFile read_table_file(std::string_view text, int element_bytes, const std::stop_token& stop) {
  const CsvColumns columns{
      .required = {"name", "rows", "dim", "pooling_factor"},
      .optional = {"features", "output", "precision", "sharding", "tier", "shards"}};
  TableFile file;
  std::map<std::string, int64_t> lines;
  int64_t rows_above = 0;
  const auto add = [&](const CsvRow& row) {
    if (std::ssize(file.tables) == kMostTables) refuse("the limit is {} tables", kMostTables);
    const Table& table = file.tables.emplace_back(read_table_row(row, element_bytes));
    if (table.rows == rows_above && lower_case(table.name).find("total") != std::string::npos) {
      refuse("{} sums the rows above it; remove it, or rename it if it is a table",
             in_quotes(table.name));
    }
    rows_above += table.rows;
    const auto [first, is_new] = lines.emplace(table.name, row.line());
    if (!is_new) refuse("the name {} is also on line {}", in_quotes(table.name), first->second);
  };
  file.warnings = read_csv(text, columns, add, stop);
  if (file.tables.empty()) refuse("there is no table below the header");
  return file;
}

}  // namespace shardplan::tables
