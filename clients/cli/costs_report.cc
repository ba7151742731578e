// The lists of an explanation: its collectives and its operators.
#include <algorithm>

#include "base/printable.h"
#include "base/text.h"
#include "clients/cli/explain_report.h"
#include "clients/cli/message_text.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

constexpr size_t kMostCollectives = 6;
constexpr size_t kMostOperators = 6;

// Breaks lines at blanks. A word that is too long for one is not cut, because it may be a name.
std::string wrapped_cause(std::string_view text, size_t indent) {
  const std::string safe = printable(text);
  std::string lines;
  size_t column = 0;
  for (const std::string_view word : split_text(safe, ' ')) {
    if (column > 0 && column + 1 + width_of(word) > kScreenColumns) {
      lines += '\n';
      column = 0;
    }
    const size_t blanks = column == 0 ? indent : 1;
    lines.append(blanks, ' ').append(word);
    column += blanks + width_of(word);
  }
  return lines + '\n';
}

struct ListedCollective {
  const v1::ExplainedBlock* block = nullptr;
  const v1::ExplainedCollective* collective = nullptr;
};

std::string carried_text(const ListedCollective& listed) {
  const v1::ExplainedCollective& collective = *listed.collective;
  const bool gradients =
      collective.phase() == v1::BUCKET_PHASE_REDUCE || collective.phase() == v1::BUCKET_PHASE_SYNC;
  if (collective.tensors_size() < 2) return collective.tensor();
  if (collective.tensors_size() == 2)
    return fmt::to_string(fmt::join(collective.tensors(), " and "));
  if (!collective.overlaps())
    return fmt::format("{} and {} more", collective.tensor(), collective.tensors_size() - 1);
  return fmt::format("{} {} of {}", collective.tensors_size(), gradients ? "gradients" : "weights",
                     listed.block->name());
}

std::string collective_entry(const ListedCollective& listed) {
  constexpr size_t kIndent = 13;
  const v1::ExplainedCollective& collective = *listed.collective;
  const v1::Step& step = collective.step();
  std::string what = fmt::format("{} over {}: {} x {}, {} each", word_for(step.kind()),
                                 fmt::join(step.axes(), "."), collective.count(),
                                 bytes_text(step.bytes()), seconds_text(collective.seconds()));
  if (collective.in_pass() != v1::PASS_STEP) what += ", in " + word_for(collective.in_pass());
  if (collective.overlaps()) what += ", beside compute";
  const std::string cost =
      collective.exposed_seconds() > 0 ? seconds_text(collective.exposed_seconds()) : "-";
  const std::string carried = carried_text(listed);
  const bool named = (" " + collective.cause()).find(" " + carried + " ") != std::string::npos;
  return table_text({{fmt::format("{:>9}", cost), what}}, kIndented) +
         wrapped_cause(named ? collective.cause() : carried + ": " + collective.cause(), kIndent);
}

struct ListedOperator {
  const v1::ExplainedOperator* op = nullptr;
  int repeats = 1;
  double seconds = 0;  // of all repeats, on one micro-batch
};

std::string operand_layouts(
    const google::protobuf::RepeatedPtrField<v1::ExplainedTensor>& tensors) {
  std::vector<std::string> layouts;
  layouts.reserve(tensors.size());
  for (const v1::ExplainedTensor& tensor : tensors)
    layouts.push_back(tensor.layout().empty() ? "scalar" : tensor.layout());
  return fmt::format("{}", fmt::join(layouts, " "));
}

}  // namespace

std::string collectives_report(const v1::Explanation& explanation, bool all) {
  std::vector<ListedCollective> listed;
  for (const v1::ExplainedBlock& block : explanation.blocks()) {
    for (const v1::ExplainedCollective& collective : block.collectives())
      listed.push_back({&block, &collective});
  }
  if (listed.empty()) return "";
  std::ranges::stable_sort(listed, std::greater(), [](const ListedCollective& entry) {
    return entry.collective->exposed_seconds();
  });
  std::string report =
      fmt::format("\nCollectives, by what they add to the step{}\n",
                  explanation.positions_size() > 1 ? " (counts are over all stages)" : "");
  const size_t shown = all ? listed.size() : std::min(listed.size(), kMostCollectives);
  double rest = 0;
  for (size_t index = 0; index < listed.size(); ++index) {
    if (index < shown) {
      report += collective_entry(listed[index]);
    } else {
      rest += listed[index].collective->exposed_seconds();
    }
  }
  if (shown == listed.size()) return report;
  return report + fmt::format("  {:>9}  in {} more; --all lists them\n", seconds_text(rest),
                              listed.size() - shown);
}

std::string operators_report(const v1::Explanation& explanation, bool all) {
  std::vector<ListedOperator> listed;
  double total = 0;
  for (const v1::ExplainedBlock& block : explanation.blocks()) {
    for (const v1::ExplainedOperator& op : block.operators()) {
      listed.push_back(
          {&op, block.repeats(), block.repeats() * (op.forward_seconds() + op.backward_seconds())});
      total += listed.back().seconds;
    }
  }
  if (total <= 0) return "";
  std::ranges::stable_sort(listed, std::greater(), &ListedOperator::seconds);
  const size_t left_out = all ? 0 : listed.size() - std::min(listed.size(), kMostOperators);
  listed.resize(listed.size() - left_out);
  Table table;
  for (const auto& [op, repeats, seconds] : listed) {
    table.push_back({fmt::format("{:>9}", percent_text(seconds / total)), op->name(),
                     repeats > 1 ? fmt::format("x{}", repeats) : "",
                     operand_layouts(op->inputs()) + " -> " + operand_layouts(op->outputs())});
  }
  return "\nOperators, by their share of all kernels' time\n" + table_text(table, kIndented) +
         (left_out > 0 ? fmt::format("  {:>9}  and {} more\n", "", left_out) : "");
}

}  // namespace shardplan::cli
