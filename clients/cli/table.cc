#include "clients/cli/table.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "base/printable.h"

namespace shardplan::cli {
namespace {

constexpr size_t kGap = 2;

bool starts_code_point(char byte) { return (byte & 0xc0) != 0x80; }

// Each includes the gap after it.
std::vector<size_t> column_widths(const Table& table, size_t room) {
  std::vector<size_t> widths;
  for (const Row& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      if (!row[i].empty()) widths[i] = std::max(widths[i], width_of(printable(row[i])) + kGap);
    }
  }
  for (size_t total = std::reduce(widths.begin(), widths.end());
       total > kGap && total - kGap > room; --total) {
    --*std::ranges::max_element(widths);
  }
  return widths;
}

}  // namespace

std::string table_text(const Table& table, TableStyle style) {
  const std::vector<size_t> widths = column_widths(table, style.width - style.indent);
  std::string text;
  for (const Row& row : table) {
    std::string line(style.indent, ' ');
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell = cut_to(printable(row[i]), widths[i] - kGap);
      line.append(cell).append(widths[i] - width_of(cell), ' ');
    }
    text.append(line, 0, line.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string cut_to(std::string text, size_t width) {
  if (width_of(text) <= width) return text;
  size_t seen = 0;
  const auto cut = std::ranges::find_if(
      text, [&](char byte) { return starts_code_point(byte) && ++seen == width; });
  text.erase(cut, text.end());
  return text + "…";
}

size_t width_of(std::string_view text) { return std::ranges::count_if(text, starts_code_point); }

std::string seconds_text(double seconds) {
  constexpr double kRoundsTo1000 = 999.5;
  if (seconds * 1e6 < kRoundsTo1000) return fmt::format("{:.0f} us", seconds * 1e6);
  if (seconds * 1e3 < kRoundsTo1000) return fmt::format("{:.1f} ms", seconds * 1e3);
  return fmt::format("{:.2f} s", seconds);
}

std::string percent_text(double fraction) {
  if (fraction <= 0) return "0%";
  const double percent = 100 * fraction;
  const int decimals = std::max(0, 1 - static_cast<int>(std::floor(std::log10(percent))));
  return fmt::format("{:.{}f}%", percent, decimals);
}

}  // namespace shardplan::cli
