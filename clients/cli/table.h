// Laying out text for a terminal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace shardplan::cli {

constexpr size_t kScreenColumns = 100;

using Row = std::vector<std::string>;
using Table = std::vector<Row>;

struct TableStyle {
  size_t indent = 0;
  size_t width = std::numeric_limits<size_t>::max();  // past it, the widest columns are cut
};

constexpr TableStyle kFlush = {.width = kScreenColumns};
constexpr TableStyle kIndented = {.indent = 2, .width = kScreenColumns};

// Cells are aligned left, made printable, and two blanks apart. An empty column takes no room.
std::string table_text(const Table& table, TableStyle style = {});

// With an ellipsis, if it was wider.
std::string cut_to(std::string text, size_t width);

// In code points, which is columns for most scripts.
size_t width_of(std::string_view text);

// "1, 5"
template <typename Numbers>
std::string listed(const Numbers& numbers) {
  return fmt::format("{}", fmt::join(numbers, ", "));
}

// "[1, 5]"
template <typename Numbers>
std::string bracketed(const Numbers& numbers) {
  return "[" + listed(numbers) + "]";
}

// "850 us", "12.3 ms", "4.21 s"
std::string seconds_text(double seconds);

// With two digits or more, so that only nothing is "0%": "12%", "0.25%", "0.0031%"
std::string percent_text(double fraction);

}  // namespace shardplan::cli
