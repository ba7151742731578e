#include "clients/cli/alternatives_report.h"

#include <cmath>

#include "base/printable.h"
#include "base/text.h"
#include "clients/cli/change_report.h"
#include "clients/cli/message_text.h"
#include "clients/cli/plan_report.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

std::string pin_flags(const v1::Pins& pins) {
  std::vector<std::string> flags;
  const auto add = [&](std::string_view flag, bool is_set, const auto& value) {
    if (is_set) flags.push_back(fmt::format("--{} {}", flag, value));
  };
  add("dp", pins.has_dp(), pins.dp());
  add("tp", pins.has_tp(), pins.tp());
  add("cp", pins.has_cp(), pins.cp());
  add("ep", pins.has_ep(), pins.ep());
  add("pp", pins.has_pp(), pins.pp());
  add("virtual-stages", pins.has_virtual_stages(), pins.virtual_stages());
  add("micro-batch", pins.has_micro_batch(), pins.micro_batch());
  add("zero", pins.has_zero(), pins.zero());
  add("shard-degree", pins.has_shard_degree(), pins.shard_degree());
  if (pins.has_sequence_parallel()) {
    flags.emplace_back(pins.sequence_parallel() ? "--sequence-parallel" : "--no-sequence-parallel");
  }
  add("recompute", pins.recompute() != v1::RECOMPUTE_UNSPECIFIED, word_for(pins.recompute()));
  for (const v1::LayoutPin& pin : pins.layouts()) flags.push_back(pin_flag(pin));
  add("for", pins.target() != v1::TARGET_UNSPECIFIED, word_for(pins.target()));
  return fmt::to_string(fmt::join(flags, " "));
}

std::string way_text(const v1::Degrees& degrees, bool classic) {
  return fmt::format("{}, micro-batch {}{}", degrees_text(degrees), degrees.micro_batch(),
                     classic ? "" : " *");
}

std::string verdict_text(const v1::PlanSummary& own, const v1::PlanSummary& other) {
  const double extra = other.estimate().step_seconds() - own.estimate().step_seconds();
  if (std::abs(extra) < kLeastSecondsShown) return "The best plan found with these is as fast.";
  return fmt::format("The best plan found with these is {} by {} ({}).",
                     extra > 0 ? "slower" : "faster", seconds_text(std::abs(extra)),
                     percent_text(std::abs(extra) / own.estimate().step_seconds()));
}

std::string indented_lines(std::string_view text) {
  std::string lines;
  for (const std::string_view line : split_text(text, '\n')) lines += "  " + printable(line) + "\n";
  return lines;
}

std::string comparison_text(const v1::PlanSummary& own, const v1::PlanSummary& other) {
  if (own.fingerprint() == other.fingerprint()) return "  The best plan with these is this one.\n";
  Table ways = {{"this plan", way_text(own.degrees(), own.classic())},
                {"that one", way_text(other.degrees(), other.classic())}};
  if (own.job().runtime() != other.job().runtime()) {
    ways.push_back({"", fmt::format("on the {} runtime", word_for(other.job().runtime()))});
  }
  if (!own.classic() || !other.classic()) ways.push_back({"", "* not a classic layout"});
  return fmt::format(
      "  {}\n{}\n{}", verdict_text(own, other), table_text(ways, {.indent = 2}),
      table_text(side_by_side("this plan", own.estimate(), "that one", other.estimate()),
                 kIndented));
}

std::string why_not_report(const v1::WhyNot& answer, const v1::PlanSummary& own) {
  const std::string pins = pin_flags(answer.pins());
  std::string report = fmt::format("Why not {}\n", pins.empty() ? "search again" : pins);
  if (const v1::Estimate& estimate = own.estimate(); !estimate.fits()) {
    report += fmt::format("  This plan does not fit: it is {} over the limit of {}.\n",
                          bytes_text(estimate.peak_memory_bytes() - estimate.memory_limit_bytes()),
                          bytes_text(estimate.memory_limit_bytes()));
  }
  if (!own.classic() && own.degrees().tp() > 1 && answer.pins().tp() == own.degrees().tp()) {
    report +=
        "  This plan has that tp, but is not classic; a pinned tp allows only classic uses.\n";
  }
  if (const std::string lifted = pin_flags(answer.lifted()); !lifted.empty()) {
    report += answer.has_plan()
                  ? fmt::format("  The plan's own {} had to give way.\n", lifted)
                  : fmt::format("  It was also tried without the plan's own {}.\n", lifted);
  }
  if (!answer.has_plan()) return report + indented_lines("It cannot work: " + answer.refusal());
  report += comparison_text(own, answer.plan());
  for (const std::string& warning : answer.warnings()) {
    report += indented_lines("Of that one: " + warning);
  }
  return report;
}

Row runner_up_row(const v1::RunnerUp& runner_up, const std::string& change) {
  const v1::Estimate& estimate = runner_up.estimate();
  return {
      fmt::format("{:>8}", seconds_text(estimate.step_seconds())), fmt::format("{:>9}", change),
      fmt::format("{:>9}{}", bytes_text(estimate.peak_memory_bytes()), estimate.fits() ? "" : " !"),
      way_text(runner_up.degrees(), runner_up.classic())};
}

// The plan stands among them, in order of time.
std::string runners_up_report(const v1::Explanation& explanation) {
  const v1::PlanSummary& plan = explanation.plan();
  const double step = plan.estimate().step_seconds();
  v1::RunnerUp own;
  *own.mutable_degrees() = plan.degrees();
  own.set_classic(plan.classic());
  *own.mutable_estimate() = plan.estimate();
  Table table = {{"    step", "   change", "   memory", "degrees"}};
  ptrdiff_t place = 1;
  for (const v1::RunnerUp& runner_up : explanation.runners_up()) {
    const double share = (runner_up.estimate().step_seconds() / step) - 1;
    table.push_back(runner_up_row(runner_up, fmt::format("{:+.1f}%", 100 * share)));
    if (share < 0) ++place;
  }
  table.insert(table.begin() + place, runner_up_row(own, "this plan"));
  return fmt::format("Runners-up, predicted\n{}  ! over the limit of {}; * not a classic layout\n",
                     table_text(table, {.indent = 2}),
                     bytes_text(plan.estimate().memory_limit_bytes()));
}

}  // namespace

std::string pin_flag(const v1::LayoutPin& pin) {
  std::string flag = "--pin '";
  for (const char letter : printable(pin.glob() + "=" + pin.layout())) {
    flag += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return flag + "'";
}

std::string alternatives_report(const v1::Explanation& explanation) {
  std::string report;
  if (explanation.has_detail()) report += "\n" + detail_report(explanation.detail());
  if (explanation.has_why_not()) {
    report += "\n" + why_not_report(explanation.why_not(), explanation.plan());
  }
  if (!explanation.runners_up().empty()) report += "\n" + runners_up_report(explanation);
  return report;
}

}  // namespace shardplan::cli
