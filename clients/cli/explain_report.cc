#include "clients/cli/explain_report.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "clients/cli/alternatives_report.h"
#include "clients/cli/plan_report.h"

namespace shardplan::cli {
namespace {

struct TimePart {
  std::string label;
  double seconds = 0;
  std::string note;
};

TimePart traffic_part(const v1::AxisTraffic& traffic) {
  std::string note = fmt::format("{} {}", bytes_text(traffic.bytes()),
                                 traffic.between_nodes() ? "across nodes" : "inside a node");
  if (traffic.hidden_seconds() > 0)
    note += fmt::format("; compute hides {} more", seconds_text(traffic.hidden_seconds()));
  return {fmt::format("traffic over {}", fmt::join(traffic.axes(), ".")),
          traffic.activation_seconds() + traffic.parameter_seconds(), note};
}

Table step_table(const v1::Explanation& explanation) {
  const v1::Estimate& estimate = explanation.plan().estimate();
  std::vector<TimePart> parts = {{"compute", estimate.time().compute()},
                                 {"recompute", estimate.time().recompute()},
                                 {"pipeline bubble", estimate.time().bubble()},
                                 {"optimizer", estimate.time().optimizer()}};
  std::ranges::transform(explanation.traffic(), std::back_inserter(parts), traffic_part);
  std::ranges::stable_sort(parts, std::greater(), &TimePart::seconds);
  Table table = {{"Predicted step", fmt::format("{:>9}", seconds_text(estimate.step_seconds())),
                  fmt::format("MFU {:.1f}%", 100 * estimate.mfu())}};
  for (const TimePart& part : parts) {
    const size_t rows = table.size();
    add_share(table, part.label, seconds_text(part.seconds),
              part.seconds / estimate.step_seconds());
    if (table.size() > rows) table.back().push_back(part.note);
  }
  return table;
}

// One table, so that the bars of both line up.
std::string totals_report(const v1::Explanation& explanation) {
  const v1::Estimate& estimate = explanation.plan().estimate();
  Table table = step_table(explanation);
  table.emplace_back();
  std::ranges::move(memory_table(estimate), std::back_inserter(table));
  std::string report = table_text(table, kFlush);
  if (!estimate.fits()) {
    report += fmt::format("Does not fit: {} over the limit.\n",
                          bytes_text(estimate.peak_memory_bytes() - estimate.memory_limit_bytes()));
  }
  return report;
}

Row position_row(const v1::PositionCost& position, int index) {
  const v1::TimeBreakdown& time = position.time();
  const v1::MemoryBreakdown& memory = position.memory();
  std::string blocks = std::to_string(position.blocks());
  if (position.recomputed_blocks() > 0)
    blocks += fmt::format(" ({})", position.recomputed_blocks());
  return {fmt::format("  {}", index),
          blocks,
          seconds_text(time.compute() + time.recompute()),
          seconds_text(time.activation_traffic() + time.parameter_traffic()),
          seconds_text(time.bubble()),
          bytes_text(memory.weights() + memory.gradients() + memory.optimizer_state()),
          bytes_text(memory.activations()),
          bytes_text(memory.gathered_weights() + memory.logits() + memory.workspace()),
          bytes_text(position.peak_memory_bytes())};
}

// Of a long pipeline, it shows the ends, the busiest position and the fullest.
std::string positions_report(const v1::Explanation& explanation, bool all) {
  constexpr int kMostPositionRows = 8;
  const auto& positions = explanation.positions();
  const int last = positions.size() - 1;
  if (last < 1) return "";
  const auto bubble = [](const v1::PositionCost& position) { return position.time().bubble(); };
  const std::set<int64_t> notable = {
      0,
      1,
      last - 1,
      last,
      std::ranges::min_element(positions, {}, bubble) - positions.begin(),
      std::ranges::max_element(positions, {}, &v1::PositionCost::peak_memory_bytes) -
          positions.begin()};
  const bool recomputes = std::ranges::any_of(
      positions, [](const v1::PositionCost& position) { return position.recomputed_blocks() > 0; });
  Table table = {{"Position", recomputes ? "blocks (rerun)" : "blocks", "compute", "traffic",
                  "bubble", "state", "activations", "other", "peak"}};
  const Row gap = {"  ..."};
  for (int index = 0; index <= last; ++index) {
    if (all || last < kMostPositionRows || notable.contains(index)) {
      table.push_back(position_row(positions[index], index));
    } else if (table.back() != gap) {
      table.push_back(gap);
    }
  }
  return "\n" + table_text(table, kFlush);
}

}  // namespace

std::string explain_report(const v1::Explanation& explanation, bool all) {
  const std::string heading = plan_heading(explanation.plan());
  const std::string alternatives = alternatives_report(explanation);
  if (!alternatives.empty() && !all) return heading + alternatives;
  return heading + "\n" + totals_report(explanation) + positions_report(explanation, all) +
         collectives_report(explanation, all) + operators_report(explanation, all) + alternatives;
}

}  // namespace shardplan::cli
