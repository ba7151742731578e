#include "clients/cli/change_report.h"

#include <cmath>
#include <cstdlib>

#include "base/text.h"
#include "clients/cli/estimate_parts.h"

namespace shardplan::cli {
namespace {

Row change_row(std::string label, std::string_view first, std::string_view second,
               std::string_view change) {
  return {std::move(label), fmt::format("{:>9}", first), fmt::format("{:>9}", second),
          fmt::format("{:>10}", change)};
}

void add_change(Table& table, std::string label, double first, double second) {
  if (first == 0 && second == 0) return;
  table.push_back(change_row(std::move(label), seconds_text(first), seconds_text(second),
                             extra_seconds_text(second - first)));
}

void add_change(Table& table, std::string label, int64_t first, int64_t second) {
  if (first == 0 && second == 0) return;
  table.push_back(change_row(std::move(label), bytes_text(first), bytes_text(second),
                             extra_bytes_text(second - first)));
}

template <typename Parts>
void add_changes(Table& table, const Parts& first, const Parts& second) {
  for (size_t part = 0; part < first.size(); ++part) {
    add_change(table, fmt::format("  {}", first[part].label), first[part].amount,
               second[part].amount);
  }
}

}  // namespace

std::string extra_seconds_text(double seconds) {
  if (std::abs(seconds) < kLeastSecondsShown) return "0";
  return (seconds > 0 ? "+" : "-") + seconds_text(std::abs(seconds));
}

std::string extra_bytes_text(int64_t bytes) {
  if (bytes == 0) return "0";
  return (bytes > 0 ? "+" : "-") + bytes_text(std::abs(bytes));
}

Table side_by_side(std::string_view first_name, const v1::Estimate& first,
                   std::string_view second_name, const v1::Estimate& second) {
  Table table = {change_row("Predicted", first_name, second_name, "change")};
  add_change(table, "Step", first.step_seconds(), second.step_seconds());
  add_changes(table, parts_of(first.time()), parts_of(second.time()));
  add_change(table, "Memory", first.peak_memory_bytes(), second.peak_memory_bytes());
  add_changes(table, parts_of(first.memory()), parts_of(second.memory()));
  add_change(table, "Memory limit", first.memory_limit_bytes(), second.memory_limit_bytes());
  return table;
}

}  // namespace shardplan::cli
