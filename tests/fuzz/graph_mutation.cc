#include <map>

#include <fmt/core.h>

#include "tests/fuzz/mutation.h"
#include "tests/fuzz/seeds.h"

namespace shardplan::fuzz {
namespace {

std::vector<std::string> written_names(const v1::Graph& graph) {
  std::vector<std::string> names;
  for (const v1::Operator& op : graph.operators()) {
    if (op.outputs().empty()) names.push_back(op.name());
    names.insert(names.end(), op.outputs().begin(), op.outputs().end());
  }
  return names;
}

}  // namespace

void grow_graph(v1::Graph& graph, Dice& dice) {
  static const std::vector<v1::Graph> donors = small_graphs();
  const std::vector<std::string> written = written_names(graph);
  if (written.empty()) return;
  const v1::Graph donor = dice.pick(donors);
  v1::Operator op = *donor.operators().rbegin();
  const std::string suffix = fmt::format(".{}", graph.operators_size());

  // Its first input is one of the graph's tensors. Each other is too, or comes along with it.
  std::map<std::string, std::string> renamed = {
      {op.inputs(0), dice.one_in(2) ? written.back() : dice.pick(written)}};
  for (const std::string& input : op.inputs()) {
    renamed.emplace(input, dice.one_in(2) ? dice.pick(written) : input + suffix);
  }
  for (const std::string& output : op.outputs()) renamed.emplace(output, output + suffix);
  for (v1::Tensor tensor : donor.tensors()) {
    const std::string name = tensor.name() + suffix;
    if (renamed[tensor.name()] != name) continue;
    tensor.set_name(name);
    *graph.add_tensors() = tensor;
  }
  op.set_name(op.name() + suffix);
  for (std::string& input : *op.mutable_inputs()) input = renamed[input];
  for (std::string& output : *op.mutable_outputs()) output = renamed[output];
  if (dice.one_in(2)) graph.clear_outputs();
  graph.mutable_outputs()->MergeFrom(op.outputs());
  *graph.add_operators() = std::move(op);
}

}  // namespace shardplan::fuzz
