#include "clients/cli/plan_report.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "clients/cli/estimate_parts.h"
#include "clients/cli/message_text.h"
#include "clients/cli/table.h"

namespace shardplan::cli {
namespace {

constexpr size_t kMostGroupLines = 6;

template <typename Parts>
std::string joined(const Parts& parts, std::string_view separator = ", ") {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string parameters_text(int64_t parameters) {
  const auto amount = static_cast<double>(parameters);
  if (amount >= 1e9) return fmt::format("{:.2f} B parameters", amount / 1e9);
  if (amount >= 1e6) return fmt::format("{:.1f} M parameters", amount / 1e6);
  return counted(parameters, "parameter");
}

// Where its blocks differ, it says how many recompute.
std::string exact_degrees_text(const v1::Plan& plan) {
  v1::Degrees degrees = plan.degrees();
  if (degrees.recompute() != v1::RECOMPUTE_UNSPECIFIED) return degrees_text(degrees);
  degrees.set_recompute(v1::RECOMPUTE_NONE);
  std::map<v1::Recompute, int64_t> blocks;
  for (const v1::Stage& stage : plan.stages()) {
    for (const v1::Block& block : stage.blocks()) ++blocks[block.recompute()];
  }
  blocks.erase(v1::RECOMPUTE_NONE);
  std::string text = degrees_text(degrees);
  for (const auto& [recompute, number] : blocks) {
    text += fmt::format(", {} recompute in {}", word_for(recompute), counted(number, "block"));
  }
  return text;
}

template <typename PlanOrSummary>
std::string mesh_text(const PlanOrSummary& plan) {
  std::vector<std::string> axes;
  for (const v1::Axis& axis : plan.device_matrix().axes()) {
    if (axis.size() > 1) axes.push_back(fmt::format("{}={}", axis.name(), axis.size()));
  }
  std::string text = axes.empty() ? "one device" : joined(axes, " x ");
  for (const v1::AxisRole& role : plan.roles()) {
    if (role.axes_size() > 1)
      text += fmt::format("; {} is {}", role.name(), joined(role.axes(), "."));
  }
  return text;
}

template <typename PlanOrSummary>
std::string heading_text(const PlanOrSummary& plan, const std::string& name,
                         const std::string& degrees) {
  const v1::Cluster& cluster = plan.cluster();
  const std::string setting = table_text(
      {{"Model", model_text(name, plan.parameter_count())},
       {"Cluster", fmt::format("{} of {} x {}, {} runtime", counted(cluster.nodes(), "node"),
                               cluster.devices_per_node(), cluster.device().name(),
                               word_for(plan.job().runtime()))},
       {"Step", fmt::format("{}, in {} of {} per data-parallel rank",
                            batch_text(plan.job().global_batch(), plan.sequence_length()),
                            counted(plan.micro_batches(), "micro-batch", "micro-batches"),
                            plan.degrees().micro_batch())},
       {"Mesh", mesh_text(plan)}},
      kFlush);
  return setting + table_text({{"Degrees", degrees}});  // never cut: each word tells plans apart
}

std::string ranks_text(const v1::Group& group) {
  constexpr int kMostListed = 8;
  constexpr int kLeading = 4;
  const auto& ranks = group.ranks();
  if (ranks.size() <= kMostListed) return joined(ranks);
  return fmt::format("{}, ..., {}", fmt::join(ranks.begin(), ranks.begin() + kLeading, ", "),
                     *ranks.rbegin());
}

std::string groups_report(const v1::Plan& plan) {
  struct Family {
    const v1::Group* first = nullptr;
    int64_t groups = 0;
    bool crosses_nodes = false;
  };
  const auto node_of = [&](int32_t rank) { return rank / plan.cluster().devices_per_node(); };
  std::map<std::string, Family> families;  // by axes
  for (const v1::Group& group : plan.groups()) {
    if (group.ranks_size() < 2) continue;
    Family& family = families.try_emplace(joined(group.axes(), "."), Family{&group}).first->second;
    const auto [lowest, highest] = std::ranges::minmax(group.ranks());
    family.crosses_nodes |= node_of(lowest) != node_of(highest);
    ++family.groups;
  }
  Table table;
  for (const auto& [axes, family] : families) {
    table.push_back(
        {axes, fmt::format("{} x {} devices", family.groups, family.first->ranks_size()),
         family.crosses_nodes ? "across nodes" : "inside a node",
         fmt::format("{}{{{}}}", family.groups > 1 ? "such as " : "", ranks_text(*family.first))});
  }
  if (table.empty()) return "";
  if (table.size() <= kMostGroupLines) return "\nGroups\n" + table_text(table, kIndented);
  table.resize(kMostGroupLines - 1);
  return fmt::format("\nGroups\n{}  and {} more; --json has all\n", table_text(table, kIndented),
                     families.size() - table.size());
}

Table time_table(const v1::Estimate& estimate) {
  const v1::TimeBreakdown& time = estimate.time();
  Table table = {{"Predicted step", fmt::format("{:>9}", seconds_text(estimate.step_seconds())),
                  fmt::format("MFU {:.1f}%", 100 * estimate.mfu())}};
  for (const auto& [label, seconds] : parts_of(time)) {
    add_share(table, label, seconds_text(seconds), seconds / estimate.step_seconds());
  }
  if (time.hidden_traffic() >= kLeastShare * estimate.step_seconds()) {
    table.push_back(
        {"  (hidden traffic)", fmt::format("{:>9}", seconds_text(time.hidden_traffic()))});
  }
  return table;
}

// Time on the left, memory on the right.
std::string estimate_report(const v1::Estimate& estimate) {
  constexpr size_t kLeftCells = 3;
  Table table = time_table(estimate);
  const Table memory = memory_table(estimate);
  table.resize(std::max(table.size(), memory.size()));
  for (size_t i = 0; i < memory.size(); ++i) {
    table[i].resize(kLeftCells);
    table[i].emplace_back(" ");
    table[i].insert(table[i].end(), memory[i].begin(), memory[i].end());
  }
  return table_text(table, kFlush);
}

std::string comparison_report(const v1::Plan& plan) {
  if (!plan.has_baseline())
    return "No classic layout suits this cluster, its memory and the pins.\n";
  if (plan.classic()) return "This is the best classic layout; nothing found is clearly faster.\n";
  const v1::Baseline& baseline = plan.baseline();
  // Layout pins make a plan other than classic even where it is the baseline.
  if (baseline.step_seconds() == plan.estimate().step_seconds()) {
    return "This is the best classic layout under the pins; nothing found is clearly faster.\n";
  }
  return fmt::format("{:.2f}x as fast as the best classic layout, which takes {}:\n",
                     baseline.step_seconds() / plan.estimate().step_seconds(),
                     seconds_text(baseline.step_seconds())) +
         table_text({{fmt::format("{}, micro-batch {}", degrees_text(baseline.degrees()),
                                  baseline.degrees().micro_batch())}},
                    kIndented);
}

std::string proof_report(const v1::Plan& plan) {
  if (!plan.has_proof()) return "";
  const v1::Proof& proof = plan.proof();
  return fmt::format(
      "Proven gap {} in the additive cost{}, on this mesh, over {}.\n", percent_text(proof.gap()),
      proof.seconds_per_byte() > 0 ? " and bytes" : "",
      proof.classic_only() ? "the classic layouts of these degrees" : "the candidate layouts");
}

}  // namespace

std::string model_text(const std::string& name, int64_t parameters) {
  return (name.empty() ? "" : name + ", ") + parameters_text(parameters);
}

std::string batch_text(int64_t samples, int64_t sequence_length) {
  return counted(samples, "sample") +
         (sequence_length > 0 ? " of " + counted(sequence_length, "token") : "");
}

std::string degrees_text(const v1::Degrees& degrees) {
  std::vector<std::string> parts = {fmt::format("dp {}", degrees.dp())};
  for (const auto& [name, degree] : {std::pair("tp", degrees.tp()),
                                     {"cp", degrees.cp()},
                                     {"ep", degrees.ep()},
                                     {"pp", degrees.pp()},
                                     {"virtual stages", degrees.virtual_stages()}}) {
    if (degree > 1) parts.push_back(fmt::format("{} {}", name, degree));
  }
  if (degrees.sequence_parallel()) parts.emplace_back("sequence parallel");
  if (!degrees.has_zero() || degrees.zero() > 0) {
    std::string zero = degrees.has_zero() ? fmt::format("ZeRO {}", degrees.zero()) : "mixed ZeRO";
    if (degrees.shard_degree() != degrees.dp()) {
      zero += fmt::format(" over {}", degrees.shard_degree());
    }
    parts.push_back(zero);
  }
  if (degrees.recompute() > v1::RECOMPUTE_NONE) {
    parts.push_back(word_for(degrees.recompute()) + " recompute");
  } else if (degrees.recompute() == v1::RECOMPUTE_UNSPECIFIED) {
    parts.emplace_back("mixed recompute");
  }
  return joined(parts);
}

void add_share(Table& table, std::string_view label, const std::string& amount, double share) {
  constexpr double kBarColumns = 12;
  if (share < kLeastShare) return;
  const int64_t length = std::lround(std::min(share, 1.0) * kBarColumns);
  std::string bar = length == 0 ? "▏" : "";
  for (int64_t i = 0; i < length; ++i) bar += "█";
  table.push_back({fmt::format("  {}", label), fmt::format("{:>9}", amount), bar});
}

Table memory_table(const v1::Estimate& estimate) {
  Table table = {{"Predicted memory",
                  fmt::format("{:>9}", bytes_text(estimate.peak_memory_bytes())),
                  "of " + bytes_text(estimate.memory_limit_bytes())}};
  for (const auto& [label, bytes] : parts_of(estimate.memory())) {
    add_share(table, label, bytes_text(bytes),
              static_cast<double>(bytes) / static_cast<double>(estimate.peak_memory_bytes()));
  }
  return table;
}

std::string plan_heading(const v1::PlanSummary& plan) {
  return heading_text(plan, plan.model(), degrees_text(plan.degrees()));
}

std::string plan_report(const v1::Plan& plan, bool searched) {
  const v1::Estimate& estimate = plan.estimate();
  std::string report = fmt::format(
      "{}\n{}{}{}\n{}", heading_text(plan, plan.graph().name(), exact_degrees_text(plan)),
      stages_report(plan), layouts_report(plan), groups_report(plan), estimate_report(estimate));
  if (!estimate.fits()) {
    report += fmt::format("\nDoes not fit: {} over the limit.\n",
                          bytes_text(estimate.peak_memory_bytes() - estimate.memory_limit_bytes()));
  }
  return searched ? report + "\n" + comparison_report(plan) + proof_report(plan) : report;
}

}  // namespace shardplan::cli
