// The way back through a stage.
#include <algorithm>

#include "planner/export/stage_trace.h"
#include "planner/plan/block_memory.h"

namespace shardplan {
namespace {

// Such a runtime computes the silu(gate) of silu(gate) * up again in backward. The gate is there
// only if the silu's own backward is yet to read it, in the same block.
bool is_fused_away(const TracedRank& rank, const Block& block, const Operator& reader,
                   TensorId tensor) {
  const OperatorId writer = rank.producers[tensor];
  if (writer == kNoOperator || reader.kind != "mul") return false;
  const std::string& kind = rank.plan.graph.operators[writer].kind;
  return (kind == "silu" || kind == "gelu") && traits_of(rank.plan.job.runtime).fuses_gating &&
         rank.plan.graph.tensors[tensor].needs_gradient &&
         std::ranges::count(block.instructions, writer, &Instruction::op) > 0;
}

}  // namespace

void StageTrace::read_saved(int block, int index) {
  const Block& program = stage_.blocks[block];
  const Instruction& instruction = program.instructions[index];
  const Operator& op = rank_.plan.graph.operators[instruction.op];
  const Rule& rule = rank_.rules.at(instruction.op);
  std::vector<BufferId> saved;
  for (const int input : rule.saved_inputs) {
    if (is_fused_away(rank_, program, op, op.inputs[input])) continue;
    saved.push_back(delivered(block, instruction.inputs[input].use));
  }
  for (const BufferId buffer : saved) lifetimes_.read(buffer);
  for (const int output : rule.saved_outputs)
    lifetimes_.read(buffer_of(values_, op.outputs[output]));
  if (program.recompute == Recompute::kSelective && recomputes_selectively(rule)) {
    write_scratch(program, instruction, true);
  } else {
    lifetimes_.read(runs_[block].saved_scratch[index]);
  }
  write_scratch(program, instruction, false);
}

// An addition, or a view with one output, hands the output's gradient on as it is.
BufferId StageTrace::operand_gradient(const Block& block, const Instruction& instruction,
                                      int input) {
  const Operator& op = rank_.plan.graph.operators[instruction.op];
  const Work& work = rank_.rules.at(instruction.op).work;
  const Use& use = block.uses[instruction.inputs[input].use];
  const bool hands_on = (work.passes_gradient || work.kernel == Kernel::kView) &&
                        count(op.outputs) == 1 && !is_parameter(use.tensor) &&
                        instruction.inputs[input].backward.empty() &&
                        tensor(use.tensor).dtype == tensor(op.outputs[0]).dtype &&
                        rank_.elements(use.tensor, use.layout) ==
                            rank_.elements(op.outputs[0], instruction.outputs[0]);
  if (hands_on) return buffer_of(gradients_, op.outputs[0]);
  // Only a gradient that goes into a bucket is widened.
  return std::ranges::any_of(use.backward, is_collective, &Step::kind)
             ? write_gradient(use.tensor, use.layout)
             : write(use.tensor, use.layout, " gradient");
}

// Not in place, since either term may be another tensor's gradient too.
BufferId StageTrace::added(BufferId sum, BufferId term, TensorId id, const Layout& layout) {
  lifetimes_.read(sum);
  lifetimes_.read(term);
  const BufferId result = write_gradient(id, layout);
  lifetimes_.tick();
  return result;
}

// A parameter's gradient ends in its variable.
void StageTrace::send_home(const Use& use, BufferId gradient) {
  const bool is_variable = is_parameter(use.tensor);
  for (const Step& step : use.backward) {
    if (is_variable && !is_collective(step.kind)) continue;
    lifetimes_.read(gradient);
    if (is_variable) carried_.push_back({use.tensor, &step, gradient});
    gradient = write_gradient(use.tensor, step.to);
    if (!is_variable) lifetimes_.tick();
  }
  if (is_variable) return;
  const Layout& layout = use.backward.empty() ? use.layout : use.backward.back().to;
  const auto [sum, is_first] = gradients_.try_emplace(use.tensor, gradient);
  if (!is_first) sum->second = added(sum->second, gradient, use.tensor, layout);
}

void StageTrace::run_backward(int block) {
  const Block& program = stage_.blocks[block];
  std::vector<int> first_reader(program.uses.size());
  for (int index = count(program.instructions) - 1; index >= 0; --index) {
    for (const Operand& operand : program.instructions[index].inputs)
      first_reader[operand.use] = index;
  }
  std::map<int, BufferId> sums;  // by use
  for (int index = count(program.instructions) - 1; index >= 0; --index) {
    add_gradients(block, index, sums);
    std::erase_if(sums, [&](const auto& sum) {
      const Use& use = program.uses[sum.first];
      const bool is_complete = first_reader[sum.first] == index && !is_parameter(use.tensor);
      if (is_complete) send_home(use, sum.second);
      return is_complete;
    });
  }
  carried_.clear();
  for (const auto& [use, sum] : sums) send_home(program.uses[use], sum);
  join_buckets(program, BucketPhase::kReduce);
  lifetimes_.tick();
}

void StageTrace::add_gradients(int block, int index, std::map<int, BufferId>& sums) {
  const Block& program = stage_.blocks[block];
  const Instruction& instruction = program.instructions[index];
  const std::vector<TensorId>& outputs = rank_.plan.graph.operators[instruction.op].outputs;
  if (std::ranges::none_of(outputs, [&](TensorId id) { return gradients_.contains(id); })) return;
  read_saved(block, index);
  for (const TensorId output : outputs) lifetimes_.read(buffer_of(gradients_, output));
  std::vector<std::pair<int, BufferId>> terms;
  for (int input = 0; input < count(instruction.inputs); ++input) {
    const int use = instruction.inputs[input].use;
    if (program.uses[use].gradient)
      terms.emplace_back(use, operand_gradient(program, instruction, input));
  }
  lifetimes_.tick();
  for (const auto& [use, term] : terms) {
    const auto [sum, is_first] = sums.try_emplace(use, term);
    if (!is_first)
      sum->second = added(sum->second, term, program.uses[use].tensor, program.uses[use].layout);
  }
}

void StageTrace::backward() {
  const auto receive_gradient = [&](TensorId id, const Layout& layout) {
    if (tensor(id).needs_gradient) gradients_[id] = write_gradient(id, layout);
  };
  for (const SentTensor& sent : stage_.sends) receive_gradient(sent.tensor, sent.layout);
  for (const Result& result : stage_.results) receive_gradient(result.tensor, result.layout);
  gather(count(stage_.blocks) - 1, BucketPhase::kRegather);
  for (int block = count(stage_.blocks) - 1; block >= 0; --block) {
    gather(block - 1, BucketPhase::kRegather);
    if (stage_.blocks[block].recompute == Recompute::kFull) run_again(block);
    run_backward(block);
  }
  for (const SentTensor& sent : received_) lifetimes_.read(buffer_of(gradients_, sent.tensor));
  lifetimes_.tick();
}

// What backward gathers again is dropped as it was the first time, but for the weights.
void StageTrace::run_again(int block) {
  run_forward(block);
  const std::vector<Use>& uses = stage_.blocks[block].uses;
  for (int use = 0; use < count(uses); ++use) {
    if (uses[use].regather && !is_parameter(uses[use].tensor)) runs_[block].uses[use].reset();
  }
}

}  // namespace shardplan
