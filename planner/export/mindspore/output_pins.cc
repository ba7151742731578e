#include "planner/export/mindspore/output_pins.h"

#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace shardplan {
namespace {

struct OutputCounts {
  std::vector<int64_t> dims;
  int64_t summed = 1;
};

bool is_node_of(std::string_view primitive, std::string_view kind) {
  if (primitive.ends_with("MatMul")) return kind == "linear";
  if (primitive.starts_with("Conv")) return kind == "conv";
  if (primitive.ends_with("Norm")) return kind.ends_with("_norm");
  return primitive == "Gather" && kind == "embedding";
}

bool is_flag_set(const Operator& op, std::string_view name) {
  const auto flag = op.attributes.find(name);
  return flag != op.attributes.end() && flag->second == Attribute(true);
}

// Empty if the strategy does not suit the operator.
OutputCounts output_counts(const Operator& op, const IntegerLists& counts) {
  if (counts.size() < 2 || counts[0].size() < 2 || counts[1].empty()) return {};
  if (op.kind.ends_with("_norm")) return {counts[0]};
  if (op.kind == "embedding") {
    OutputCounts output = {counts[1], counts[0][0]};
    output.dims.push_back(counts[0][1]);
    return output;
  }
  OutputCounts output = {counts[0]};
  int64_t& features = op.kind == "conv" ? output.dims[1] : output.dims.back();
  output.summed = features;
  features = is_flag_set(op, "transposed") ? counts[1].back() : counts[1].front();
  return output;
}

std::optional<std::string> layout_with(OutputCounts output, int dims, int64_t dp, int64_t tp,
                                       int64_t kv) {
  if (count(output.dims) == 2 && dims > 2) {
    // The rows are a flattened batch. What dp leaves of their count splits the sequence.
    if (output.dims[0] % dp != 0) return std::nullopt;
    output.dims.insert(output.dims.begin() + 1, dims - 2, 1);
    output.dims[1] = std::exchange(output.dims[0], dp) / dp;
  }
  if (dims == 0 || count(output.dims) != dims) return std::nullopt;
  const std::map<int64_t, std::string_view> words = {{1, "_"}, {tp, "tp"}, {kv, "kv"}};
  if (output.dims[0] != dp && output.dims[0] != dp * tp) return std::nullopt;
  std::vector<std::string_view> entries = {output.dims[0] == dp ? "dp" : "dp.tp"};
  if (dp == 1) entries[0] = words.at(output.dims[0]);
  output.dims.push_back(output.summed);
  for (int dim = 1; dim <= dims; ++dim) {
    if (!words.contains(output.dims[dim])) return std::nullopt;
    entries.push_back(words.at(output.dims[dim]));
  }
  const std::string tail = output.summed == 1 ? "" : fmt::format("/sum={}", entries.back());
  entries.pop_back();
  return fmt::format("{}{}", fmt::join(entries, ","), tail);
}

}  // namespace

std::map<TensorId, std::string> output_layouts(const WantedSplits& wanted, const Graph& graph,
                                               int64_t dp, int64_t tp, int64_t kv) {
  std::map<TensorId, std::vector<const Operator*>> readers;
  for (const Operator& op : graph.operators) {
    for (const TensorId input : op.inputs) {
      if (wanted.parameters.contains(input)) readers[input].push_back(&op);
    }
  }
  std::map<TensorId, std::string> layouts;
  for (const auto& [id, node] : wanted.nodes) {
    for (const Operator* op : readers[id]) {
      if (!is_node_of(primitive_of_node(node.name), op->kind)) continue;
      const TensorId output = op->outputs[0];
      const auto layout = layout_with(output_counts(*op, node.counts),
                                      count(graph.tensors[output].shape), dp, tp, kv);
      if (layout) layouts[output] = *layout;
    }
  }
  return layouts;
}

}  // namespace shardplan
