#include <algorithm>
#include <tuple>

#include "planner/verify/shrink/shrink.h"

namespace shardplan {
namespace {

constexpr int kDropped = -1;

// Whether what `block` writes could be read in place of what `other` writes.
bool writes_alike(const Graph& graph, const Block& block, const Block& other) {
  const auto alike = [&](const Instruction& a, const Instruction& b) {
    const auto facts = [&](TensorId id) {
      const Tensor& tensor = graph.tensors[id];
      return std::tie(tensor.shape, tensor.dtype, tensor.needs_gradient);
    };
    return a.outputs == b.outputs &&
           std::ranges::equal(graph.operators[a.op].outputs, graph.operators[b.op].outputs, {},
                              facts, facts);
  };
  return std::ranges::equal(block.instructions, other.instructions, alike);
}

class RepeatDropper {
 public:
  explicit RepeatDropper(const Plan& plan)
      : plan_(plan), stage_(plan.stages.front()), ids_(plan.graph.tensors.size(), kDropped) {}

  Plan drop() && {
    Plan small = {.job = plan_.job,
                  .device_matrix = plan_.device_matrix,
                  .roles = plan_.roles,
                  .degrees = plan_.degrees,
                  .micro_batches = plan_.micro_batches,
                  .groups = plan_.groups};
    Stage& stage = small.stages.emplace_back();
    const Block* kept = nullptr;
    for (const Block& block : stage_.blocks) {
      const bool in_middle = block.repeat > 0 && block.repeat + 1 < block.repeats;
      if (kept != nullptr && in_middle && writes_alike(plan_.graph, *kept, block)) {
        skip(block, *kept);
      } else {
        stage.blocks.push_back(copy(block));
        kept = &block;
      }
    }
    for (const TensorId output : plan_.graph.outputs) graph_.outputs.push_back(keep(output));
    stage.loaded = still_read(stage_.loaded);
    stage.parameters = still_read(stage_.parameters);
    stage.results = still_read(stage_.results);
    small.graph = std::move(graph_);
    return small;
  }

 private:
  TensorId keep(TensorId id) {
    if (ids_[id] == kDropped) {
      ids_[id] = count(graph_.tensors);
      graph_.tensors.push_back(plan_.graph.tensors[id]);
    }
    return ids_[id];
  }

  Block copy(Block block) {
    block.buckets.clear();
    for (Use& use : block.uses) use.tensor = keep(use.tensor);
    for (Instruction& instruction : block.instructions) {
      Operator op = plan_.graph.operators[instruction.op];
      for (TensorId& input : op.inputs) input = keep(input);
      for (TensorId& output : op.outputs) output = keep(output);
      instruction.op = count(graph_.operators);
      graph_.operators.push_back(std::move(op));
    }
    return block;
  }

  // Later blocks read what `kept` wrote instead.
  void skip(const Block& block, const Block& kept) {
    for (int place = 0; place < count(block.instructions); ++place) {
      const Operator& skipped = plan_.graph.operators[block.instructions[place].op];
      const Operator& stand_in = plan_.graph.operators[kept.instructions[place].op];
      for (int output = 0; output < count(skipped.outputs); ++output) {
        ids_[skipped.outputs[output]] = ids_[stand_in.outputs[output]];
      }
    }
  }

  template <typename Entry>
  std::vector<Entry> still_read(std::vector<Entry> entries) const {
    for (Entry& entry : entries) entry.tensor = ids_[entry.tensor];
    std::erase_if(entries, [](const Entry& entry) { return entry.tensor == kDropped; });
    return entries;
  }

  const Plan& plan_;
  const Stage& stage_;
  std::vector<TensorId> ids_;  // in the smaller graph
  Graph graph_;
};

}  // namespace

Plan with_fewer_repeats(const Plan& plan) { return RepeatDropper(plan).drop(); }

}  // namespace shardplan
