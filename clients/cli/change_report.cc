#include "clients/cli/change_report.h"

#include <algorithm>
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

Row change_row(std::string label, double first, double second) {
  return change_row(std::move(label), seconds_text(first), seconds_text(second),
                    extra_seconds_text(second - first));
}

Row change_row(std::string label, int64_t first, int64_t second) {
  return change_row(std::move(label), bytes_text(first), bytes_text(second),
                    extra_bytes_text(second - first));
}

template <typename Amount, typename Breakdown>
void add_changes(Table& table, std::string label, Amount first_total, const Breakdown& first,
                 Amount second_total, const Breakdown& second) {
  table.push_back(change_row(std::move(label), first_total, second_total));
  const auto before = parts_of(first);
  const auto after = parts_of(second);
  const double least = kLeastShare * static_cast<double>(std::min(first_total, second_total));
  for (size_t part = 0; part < before.size(); ++part) {
    if (static_cast<double>(std::max(before[part].amount, after[part].amount)) <= least) continue;
    table.push_back(change_row(fmt::format("  {}", before[part].label), before[part].amount,
                               after[part].amount));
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
  add_changes(table, "Step", first.step_seconds(), first.time(), second.step_seconds(),
              second.time());
  add_changes(table, "Memory", first.peak_memory_bytes(), first.memory(),
              second.peak_memory_bytes(), second.memory());
  if (first.memory_limit_bytes() != second.memory_limit_bytes()) {
    table.push_back(
        change_row("Memory limit", first.memory_limit_bytes(), second.memory_limit_bytes()));
  }
  return table;
}

}  // namespace shardplan::cli
