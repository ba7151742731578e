#include "clients/cli/diff_report.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "clients/cli/change_report.h"
#include "clients/cli/plan_report.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

constexpr size_t kMostChangeRows = 10;
constexpr size_t kBriefValueColumns = 17;  // as in "reduce-scatter tp"

// As `diff -u` would show the two headings.
std::string headings_report(const v1::DiffResponse& diff) {
  const std::string first = plan_heading(diff.first());
  const std::string second = plan_heading(diff.second());
  const std::vector<std::string_view> before = split_text(trim(first), '\n');
  const std::vector<std::string_view> after = split_text(trim(second), '\n');
  std::string report;
  for (size_t line = 0; line < before.size(); ++line) {
    report += before[line] == after[line] ? fmt::format("  {}\n", before[line])
                                          : fmt::format("- {}\n+ {}\n", before[line], after[line]);
  }
  return report;
}

// By throughput, since their steps may differ in size.
std::string verdict_report(const v1::PlanSummary& first, const v1::PlanSummary& second) {
  const auto throughput = [](const v1::PlanSummary& plan) {
    return static_cast<double>(plan.job().global_batch()) *
           static_cast<double>(std::max<int64_t>(plan.sequence_length(), 1)) /
           plan.estimate().step_seconds();
  };
  std::string report = fmt::format(
      "The second is predicted to train {:.2f}x as many {} a second as the first.\n",
      throughput(second) / throughput(first), first.sequence_length() > 0 ? "tokens" : "samples");
  if (!first.estimate().fits()) report += "The first does not fit.\n";
  if (!second.estimate().fits()) report += "The second does not fit.\n";
  return report;
}

struct ChangeWords {
  std::string heading;
  std::string what;
};

ChangeWords words_for(v1::ChangeKind kind) {
  const std::map<v1::ChangeKind, ChangeWords> words = {
      {v1::CHANGE_KIND_STAGE, {"Blocks", "stage"}},
      {v1::CHANGE_KIND_RECOMPUTE, {"Blocks", "recompute"}},
      {v1::CHANGE_KIND_STORED_LAYOUT, {"Parameters", "stored"}},
      {v1::CHANGE_KIND_GRADIENT_LAYOUT, {"Parameters", "gradient"}},
      {v1::CHANGE_KIND_OPTIMIZER_LAYOUT, {"Parameters", "optimizer"}},
      {v1::CHANGE_KIND_OUTPUT_LAYOUT, {"Operators", "output"}},
      {v1::CHANGE_KIND_FORWARD_COLLECTIVES, {"Operators", "forward"}},
      {v1::CHANGE_KIND_BACKWARD_COLLECTIVES, {"Operators", "backward"}}};
  return words.contains(kind) ? words.at(kind) : ChangeWords{"Others", "other"};
}

struct ChangeRow {
  const v1::Change* change = nullptr;
  int64_t count = 0;  // with things of other names that change alike
};

// Unless `all` are wanted, like changes share a row, and the most common come first.
std::vector<ChangeRow> rows_under(const std::string& heading, const v1::DiffResponse& diff,
                                  bool all) {
  std::vector<ChangeRow> rows;
  std::map<std::tuple<v1::ChangeKind, std::string, std::string>, size_t> places;
  for (const v1::Change& change : diff.changes()) {
    if (words_for(change.kind()).heading != heading) continue;
    const auto [place, is_new] =
        places.try_emplace({change.kind(), change.first(), change.second()}, rows.size());
    if (is_new || all) {
      rows.push_back({&change, change.count()});
    } else {
      rows[place->second].count += change.count();
    }
  }
  if (all || rows.size() <= kMostChangeRows) return rows;
  std::ranges::stable_sort(rows, std::greater(), &ChangeRow::count);
  return rows;
}

std::string changes_report(const std::string& heading, const v1::DiffResponse& diff, bool all) {
  const std::vector<ChangeRow> rows = rows_under(heading, diff, all);
  if (rows.empty()) return "";
  const auto shown = [&](const std::string& value) {
    return all ? value : cut_to(value, kBriefValueColumns);
  };
  Table table = {{heading, "first", "second", "count", all ? "names" : "such as"}};
  for (const auto& [change, count] : rows) {
    if (!all && table.size() > kMostChangeRows) break;
    table.push_back({"  " + words_for(change->kind()).what, shown(change->first()),
                     shown(change->second()), fmt::format("{:>5}", count), change->name()});
  }
  const size_t left = rows.size() + 1 - table.size();
  return "\n" + table_text(table, all ? TableStyle() : kFlush) +
         (left > 0 ? fmt::format("  and {} more; --all lists them\n", left) : "");
}

}  // namespace

std::string diff_report(const v1::DiffResponse& diff, bool all) {
  const v1::Estimate& first = diff.first().estimate();
  const v1::Estimate& second = diff.second().estimate();
  if (diff.same() && first.step_seconds() == second.step_seconds() &&
      first.peak_memory_bytes() == second.peak_memory_bytes()) {
    return "The plans are the same.\n";
  }
  std::string report = headings_report(diff) + "\n" +
                       table_text(side_by_side("first", first, "second", second), kFlush);
  for (const char* heading : {"Blocks", "Parameters", "Operators", "Others"}) {
    report += changes_report(heading, diff, all);
  }
  report += "\n";
  if (diff.only_in_first() + diff.only_in_second() > 0) {
    report += fmt::format(
        "The graphs differ: {} operators and parameters are only in the first, {} in the second.\n",
        diff.only_in_first(), diff.only_in_second());
  } else if (diff.changes().empty()) {
    report += "Their layouts, collectives, stages and recomputation are the same.\n";
  }
  return report + verdict_report(diff.first(), diff.second());
}

}  // namespace shardplan::cli
