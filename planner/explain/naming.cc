#include "planner/explain/naming.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <vector>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/printable.h"
#include "base/spelling.h"
#include "base/text.h"
#include "planner/search/layout_pins.h"
#include "planner/search/pin_reading.h"

namespace shardplan {
namespace {

constexpr int kMostNamesOffered = 5;
constexpr size_t kLongestNameCompared = 100;

struct NameEntry {
  const std::string* name = nullptr;
  TensorId tensor = 0;  // as in Named
};

// Where two have one name, the earlier is meant.
std::vector<NameEntry> all_names(const Graph& graph) {
  std::vector<NameEntry> entries;
  entries.reserve(graph.operators.size() + graph.tensors.size());
  for (const Operator& op : graph.operators) entries.push_back({&op.name, op.outputs[0]});
  for (TensorId id = 0; id < count(graph.tensors); ++id) {
    const Tensor& tensor = graph.tensors[id];
    if (tensor.kind != TensorKind::kParameter) continue;
    entries.push_back({&tensor.name, id});
    for (const std::string& alias : tensor.aliases) entries.push_back({&alias, id});
  }
  for (const Operator& op : graph.operators) {
    for (const TensorId id : op.outputs)
      entries.push_back({&graph.tensors[id].name, op.outputs[0]});
    for (const std::string& replaced : op.replaces) entries.push_back({&replaced, op.outputs[0]});
  }
  return entries;
}

// The first of each kind, where repeats are one kind.
std::vector<NameEntry> first_unlike(const std::vector<NameEntry>& entries,
                                    std::span<const TensorId> stand_ins) {
  std::set<TensorId> seen;
  std::vector<NameEntry> kept;
  for (const NameEntry entry : entries) {
    if (count(kept) == kMostNamesOffered) break;
    if (seen.insert(stand_ins[entry.tensor]).second) kept.push_back(entry);
  }
  return kept;
}

// Names that hold the text come first; then those that it is nearest to, or to whose ends.
std::vector<NameEntry> by_likeness(const std::vector<NameEntry>& entries, const std::string& text,
                                   const std::stop_token& stop) {
  const auto end_of = [](std::string_view name, size_t length) {
    return lower_case(name.substr(name.size() - std::min(name.size(), length)));
  };
  const std::string typed = end_of(text, kLongestNameCompared);
  std::vector<std::pair<size_t, NameEntry>> ranked;
  ranked.reserve(entries.size());
  for (const NameEntry entry : entries) {
    throw_if_stopped(stop);
    const std::string name = end_of(*entry.name, kLongestNameCompared);
    const size_t distance = name.find(typed) != std::string::npos
                                ? 0
                                : std::min(edit_distance(typed, name),
                                           1 + edit_distance(typed, end_of(name, typed.size())));
    ranked.emplace_back(distance, entry);
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<size_t, NameEntry>::first);
  const auto sorted = std::views::values(ranked);
  return {sorted.begin(), sorted.end()};
}

std::string listed_names(const std::vector<NameEntry>& entries) {
  std::string lines;
  for (const NameEntry entry : entries) lines += "\n  " + in_quotes(*entry.name);
  return lines;
}

TensorId tensor_meant(const Graph& graph, std::span<const TensorId> stand_ins,
                      const std::string& text, const std::stop_token& stop) {
  const std::vector<NameEntry> entries = all_names(graph);
  std::vector<NameEntry> fitting;
  for (const NameEntry entry : entries) {
    if (*entry.name == text || printable(*entry.name) == text) return entry.tensor;
    if (entry.name->ends_with("." + text) || matches_glob(text, *entry.name)) {
      fitting.push_back(entry);
    }
  }
  fitting = first_unlike(fitting, stand_ins);
  if (count(fitting) == 1) return fitting.front().tensor;
  if (!fitting.empty()) {
    refuse("{} fits several operators or parameters, such as{}", in_quotes(text),
           listed_names(fitting));
  }
  refuse("the plan has no operator or parameter {}; the nearest names are{}", in_quotes(text),
         listed_names(first_unlike(by_likeness(entries, text, stop), stand_ins)));
}

// A pin's glob ends at its first `=`, and what is printed as an escape cannot be pasted.
std::string literal_glob(std::string_view text) {
  const bool has_escapes = printable(text) != text;
  std::string glob;
  for (const char letter : text) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) glob += '\\';
    const bool is_ascii_text = letter >= ' ' && letter <= '~';
    glob += letter == '=' || (has_escapes && !is_ascii_text) ? '?' : letter;
  }
  return glob;
}

// What they all begin and end with, and a star between.
std::string glob_over(const std::vector<std::string_view>& names) {
  std::string_view head = names.front();
  if (names.size() == 1) return literal_glob(head);
  for (const std::string_view name : names) {
    head = head.substr(0, std::ranges::mismatch(head, name).in1 - head.begin());
  }
  std::string_view tail = names.front().substr(head.size());
  for (const std::string_view name : names) {
    while (!name.substr(head.size()).ends_with(tail)) tail.remove_prefix(1);
  }
  return literal_glob(head) + "*" + literal_glob(tail);
}

void replace_all(std::string& text, const std::string& part, std::string_view word) {
  for (size_t at = text.find(part); at != std::string::npos;
       at = text.find(part, at + word.size())) {
    text.replace(at, part.size(), word);
  }
}

}  // namespace

Named find_named(const Graph& graph, std::span<const TensorId> stand_ins, const std::string& text,
                 const std::stop_token& stop) {
  const TensorId tensor = tensor_meant(graph, stand_ins, text, stop);
  const bool is_parameter = graph.tensors[tensor].kind == TensorKind::kParameter;
  const auto op = std::ranges::find_if(graph.operators, [&](const Operator& one) {
    return std::ranges::count(is_parameter ? one.inputs : one.outputs, tensor) > 0;
  });
  return {.name = is_parameter ? graph.tensors[tensor].name : op->name,
          .tensor = tensor,
          .op = op == graph.operators.end() ? kNoOperator
                                            : static_cast<OperatorId>(op - graph.operators.begin()),
          .is_parameter = is_parameter};
}

std::optional<std::string> glob_for(const Graph& graph, std::span<const TensorId> stand_ins,
                                    const Named& named) {
  std::vector<std::string_view> names;
  for (TensorId id = 0; id < count(graph.tensors); ++id) {
    if (stand_ins[id] == stand_ins[named.tensor]) names.push_back(graph.tensors[id].name);
  }
  std::string glob = glob_over(names);
  const std::vector<OperatorId> writers = producers(graph);
  for (TensorId id = 0; id < count(graph.tensors); ++id) {
    const bool is_unlike = graph.tensors[id].shape != graph.tensors[named.tensor].shape;
    if (is_unlike && pin_fits(graph, id, writers[id], glob)) return std::nullopt;
  }
  return glob;
}

std::optional<std::string> pin_spelling(const Setting& setting, TensorId tensor,
                                        const Layout& layout) {
  const Mesh& mesh = setting.mesh;
  std::string text = to_text(layout, mesh.matrix);
  if (count(mesh.dp) > 1) {
    replace_all(text, to_text(mesh.matrix, set_of(mesh.dp)), "dp");
    if (!mesh.shard.empty() && text.find("shard") != std::string::npos) {
      replace_all(text, to_text(mesh.matrix, mesh.shard), "shard");
    }
  }
  Subject asking = {.pins = {.layouts = {{"", text}}},
                    .pin_marks = std::vector<int>(setting.model.tensor_count())};
  asking.pin_marks[tensor] = 1;
  try {
    if (pinned_layouts(asking, setting)[tensor] == layout) return text;
    return std::nullopt;
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

const LayoutPin* pin_on(const Graph& graph, TensorId tensor, OperatorId writer, const Pins& pins) {
  for (const LayoutPin& pin : std::views::reverse(pins.layouts)) {
    if (pin_fits(graph, tensor, writer, pin.glob)) return &pin;
  }
  return nullptr;
}

}  // namespace shardplan
