#include "planner/explain/refolding.h"

#include <algorithm>
#include <tuple>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan {
namespace {

[[noreturn]] void refuse_block(const Block& block, std::string_view why) {
  refuse("block {} {}, so the plan cannot be priced; make such changes with pins (--pin)",
         in_quotes(block.name), why);
}

bool same_operator(const Graph& graph, const Instruction& a, const Instruction& b) {
  const Operator& first = graph.operators[a.op];
  const Operator& second = graph.operators[b.op];
  const auto facts = [&](TensorId id) {
    const Tensor& tensor = graph.tensors[id];
    return std::tie(tensor.shape, tensor.dtype);
  };
  return first.kind == second.kind && a.inputs == b.inputs && a.outputs == b.outputs &&
         std::ranges::equal(first.inputs, second.inputs, {}, facts, facts) &&
         std::ranges::equal(first.outputs, second.outputs, {}, facts, facts);
}

bool is_repeat_of(const Graph& graph, const Block& block, const Block& first) {
  const auto alike = [&](const auto& a, const auto& b) { return same_operator(graph, a, b); };
  return std::ranges::equal(block.instructions, first.instructions, alike) &&
         std::ranges::equal(block.uses, first.uses, {}, &Use::layout, &Use::layout);
}

void add_to_stage(std::vector<Stretch>& stage, int segment, const Block& block) {
  if (stage.empty() || stage.back().segment != segment) stage.push_back({segment, block.repeat, 0});
  Stretch& stretch = stage.back();
  stretch.full += block.recompute == Recompute::kFull ? 1 : 0;
  stretch.selective += block.recompute == Recompute::kSelective ? 1 : 0;
  if (stretch.recompute_of(stretch.repeats++) != block.recompute) {
    refuse_block(block, "recomputes more than the repeat before it");
  }
}

}  // namespace

Refolding refold(const Plan& plan, const std::stop_token& stop) {
  Refolding found;
  std::vector<Run> runs;
  for (const Stage& stage : plan.stages) {
    found.staging.emplace_back();
    for (const Block& block : stage.blocks) {
      throw_if_stopped(stop);
      if (block.repeat == 0) {
        runs.push_back({block.instructions.front().op, count(block.instructions)});
        found.blocks.emplace_back();
      } else if (runs.empty() || block.repeat != runs.back().repeats++ ||
                 !is_repeat_of(plan.graph, block, *found.blocks.back().front())) {
        refuse_block(block, "differs from the one that it repeats");
      }
      found.blocks.back().push_back(&block);
      add_to_stage(found.staging.back(), count(runs) - 1, block);
    }
  }
  found.folding = fold_along(plan.graph, runs, stop);
  return found;
}

}  // namespace shardplan
