#include <algorithm>
#include <cmath>

#include "base/printable.h"
#include "base/text.h"
#include "clients/cli/alternatives_report.h"
#include "clients/cli/change_report.h"
#include "clients/cli/message_text.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

using Steps = google::protobuf::RepeatedPtrField<v1::Step>;
using Operands = google::protobuf::RepeatedPtrField<v1::ChosenOperand>;

template <typename Axes>
std::string sized_collective(std::string_view kind, const Axes& axes, int64_t bytes) {
  return fmt::format("{} {} {}", kind, fmt::join(axes, "."), bytes_text(bytes));
}

// A scalar's has no text.
std::string shown_layout(const std::string& layout) { return layout.empty() ? "scalar" : layout; }

void add_operand_rows(Table& table, std::string_view role, const Operands& operands) {
  for (const v1::ChosenOperand& operand : operands) {
    table.push_back({std::string(role), operand.tensor(), operand.dtype(),
                     bracketed(operand.shape()), shown_layout(operand.layout()),
                     bracketed(operand.shard_shape())});
  }
}

std::string stage_text(const v1::ChosenStorage& storage) {
  return fmt::format("ZeRO {}{}", storage.parameter().zero(),
                     storage.stays_gathered() ? ", gathered once" : "");
}

std::string operands_text(const v1::Choice& choice) {
  Table operands = {{"", "tensor", "dtype", "shape", "layout", "on a device"}};
  add_operand_rows(operands, "reads", choice.inputs());
  add_operand_rows(operands, "writes", choice.outputs());
  Table stored = {{"stores", "as", "gradient", "optimizer state", ""}};
  for (const v1::ChosenStorage& storage : choice.parameters()) {
    const v1::StoredParameter& held = storage.parameter();
    stored.push_back({held.tensor(), shown_layout(held.stored()), shown_layout(held.gradient()),
                      shown_layout(held.optimizer()), stage_text(storage)});
  }
  return (operands.size() > 1 ? "\n" + table_text(operands, {.indent = 2}) : "") +
         (stored.size() > 1 ? "\n" + table_text(stored, {.indent = 2}) : "");
}

void add_step_rows(Table& table, const char* when, const std::string& of, const Steps& steps) {
  for (const v1::Step& step : steps) {
    table.push_back({when, sized_collective(word_for(step.kind()), step.axes(), step.bytes()), of});
  }
}

void add_inner_rows(Table& table, const v1::Choice& choice) {
  for (const v1::HaloExchange& halo : choice.halos()) {
    if (halo.bytes() == 0) continue;
    table.push_back({"inside", sized_collective("halo", halo.axes(), halo.bytes()), "the edges"});
  }
  if (const v1::Dispatch& dispatch = choice.dispatch(); choice.has_dispatch()) {
    table.push_back(
        {"inside", sized_collective("dispatch", dispatch.axes(), dispatch.bytes()), "the tokens"});
  }
  for (const v1::Exchange& exchange : choice.exchanges()) {
    table.push_back({"inside", sized_collective("all-reduce", exchange.axes(), exchange.bytes()),
                     exchange.statistic()});
  }
}

// When, which, and of what.
Table collective_rows(const v1::Choice& choice) {
  Table table;
  for (const auto& in : choice.inputs()) add_step_rows(table, "forward", in.tensor(), in.forward());
  add_inner_rows(table, choice);
  for (const v1::ChosenOperand& out : choice.outputs()) {
    add_step_rows(table, "forward", out.tensor(), out.forward());
  }
  for (const Operands* operands : {&choice.outputs(), &choice.inputs()}) {
    for (const v1::ChosenOperand& operand : *operands) {
      add_step_rows(table, "backward", operand.tensor(), operand.backward());
    }
  }
  for (const v1::ChosenStorage& storage : choice.parameters()) {
    const v1::StoredParameter& held = storage.parameter();
    add_step_rows(table, "once a step", held.tensor(), held.sync());
    add_step_rows(table, "once a step", held.tensor(), held.update());
  }
  return table;
}

std::string layouts_text(const Operands& operands) {
  std::vector<std::string> layouts;
  for (const v1::ChosenOperand& operand : operands)
    layouts.push_back(shown_layout(operand.layout()));
  return fmt::to_string(fmt::join(layouts, " "));
}

// What tells a choice from the others.
std::string choice_text(const v1::Detail& detail, const v1::Choice& choice) {
  const auto strategy_of = [](const v1::Choice& one) {
    return layouts_text(one.inputs()) + " -> " + layouts_text(one.outputs());
  };
  if (!detail.is_parameter() || choice.parameters().empty()) return strategy_of(choice);
  const v1::ChosenStorage& storage = choice.parameters(0);
  const v1::StoredParameter& held = storage.parameter();
  std::string text = fmt::format("{}, {}", shown_layout(held.stored()), stage_text(storage));
  if (held.optimizer() != held.stored()) text += ", state " + held.optimizer();
  if (strategy_of(choice) != strategy_of(detail.chosen())) {
    text += "; writes " + layouts_text(choice.outputs());
  }
  return text;
}

std::string standing_text(const v1::Alternative& alternative, const v1::Estimate& own) {
  const v1::Estimate& estimate = alternative.choice().estimate();
  const std::string share =
      percent_text(std::abs(alternative.extra_seconds()) / own.step_seconds());
  switch (alternative.standing()) {
    case v1::STANDING_UNSUPPORTED:
      return alternative.barred_by() + " cannot run it";
    case v1::STANDING_PINNED_OUT:
      return "barred by " + alternative.barred_by();
    case v1::STANDING_OVER_LIMIT:
      return "over the limit by " +
             bytes_text(estimate.peak_memory_bytes() - estimate.memory_limit_bytes());
    case v1::STANDING_SLOWER:
      return fmt::format("{} slower{}", share, estimate.fits() && !own.fits() ? ", but fits" : "");
    case v1::STANDING_NOT_CLASSIC:
      return fmt::format("only {} faster, and not classic", share);
    case v1::STANDING_FASTER:
      return fmt::format("it is in fact {} faster", share);
    case v1::STANDING_AS_FAST:
      return "as fast";
    default:
      return word_for(alternative.standing());
  }
}

// Alternatives that one pin asks for share a row.
void add_offer(Table& offers, const std::string& number, const std::string& flags) {
  const auto same = std::ranges::find(offers, flags, [](const Row& row) { return row.back(); });
  if (same == offers.end()) {
    offers.push_back({number, flags});
  } else {
    same->front() += ", " + number;
  }
}

std::string lost_text(const v1::Detail& detail) {
  if (detail.alternatives().empty()) {
    return "On this mesh it has no alternative. --runners-up and --why-not try other meshes.\n";
  }
  Table table = {{"", detail.is_parameter() ? "stored as" : "reads -> writes",
                  fmt::format("{:>9}", "step"), fmt::format("{:>10}", "memory"), "why not"}};
  Table pins;
  for (const v1::Alternative& alternative : detail.alternatives()) {
    const std::string number = std::to_string(table.size());
    table.push_back({number, choice_text(detail, alternative.choice()),
                     fmt::format("{:>9}", extra_seconds_text(alternative.extra_seconds())),
                     fmt::format("{:>10}", extra_bytes_text(alternative.extra_bytes())),
                     standing_text(alternative, detail.chosen().estimate())});
    if (alternative.has_pin()) add_offer(pins, number, "--why-not " + pin_flag(alternative.pin()));
  }
  std::string text = "Alternatives on this mesh, predicted with only this decision changed\n" +
                     table_text(table, {.indent = 2});
  if (detail.unlisted() > 0) text += fmt::format("  and {} more, not priced\n", detail.unlisted());
  if (pins.empty()) return text;
  return text + "\nTo let the rest of the plan adapt to one\n" + table_text(pins, {.indent = 2});
}

}  // namespace

std::string detail_report(const v1::Detail& detail) {
  std::string report = fmt::format(
      "{} {}{}\n", detail.is_parameter() ? "Parameter" : "Operator", printable(detail.name()),
      detail.repeats() > 1 ? fmt::format(", one of {} alike", detail.repeats()) : "");
  if (!detail.op().empty()) {
    const std::string reader = detail.is_parameter() ? "read by " + detail.op() + ": " : "";
    report += printable(fmt::format("  {}{}, {}", reader, detail.kind(), detail.rule())) + "\n";
  }
  if (const int others = detail.other_readers_size(); others > 0) {
    report += fmt::format("  and by {}{}\n", printable(detail.other_readers(0)),
                          others > 1 ? fmt::format(" and {} more", others - 1) : "");
  }
  Table collectives = collective_rows(detail.chosen());
  if (detail.positions_size() > 1) {
    collectives.push_back({"once a step",
                           "sum over pipeline positions " + listed(detail.positions()),
                           detail.name()});
  }
  return fmt::format(
      "{}{}\n{}\n{}", report, operands_text(detail.chosen()),
      collectives.empty() ? "  It takes no collective.\n" : table_text(collectives, {.indent = 2}),
      lost_text(detail));
}

}  // namespace shardplan::cli
