#include "planner/export/stage_trace.h"

#include <algorithm>

#include <fmt/core.h>

#include "device_matrix/shards.h"
#include "planner/cost/training_state.h"
#include "planner/plan/block_memory.h"

namespace shardplan {
namespace {

bool communicates(const Step& step) { return is_collective(step.kind); }

BufferId buffer_of(const std::map<TensorId, BufferId>& buffers, TensorId tensor) {
  const auto found = buffers.find(tensor);
  return found == buffers.end() ? kNoBuffer : found->second;
}

bool is_in_bucket(const Block& block, BucketPhase phase, TensorId parameter) {
  return std::ranges::any_of(block.buckets, [&](const Bucket& bucket) {
    return bucket.phase == phase && std::ranges::count(bucket.parameters, parameter) > 0;
  });
}

// An operand's dimensions, and their lengths on this device.
using LocalDims = std::vector<std::pair<Dim, int64_t>>;

// Scratch is split as an operand with the same factors is.
int64_t local_length(const Rule& rule, const LocalDims& known, const Dim& dim) {
  const auto same = std::ranges::find(known, dim, &LocalDims::value_type::first);
  if (same != known.end()) return same->second;
  if (dim.size() == 1) return rule.factors[dim[0]].size;
  int64_t length = 1;
  for (const FactorId factor : dim) length *= local_length(rule, known, {factor});
  return length;
}

// Such a runtime computes the silu(gate) of silu(gate) * up again in backward.
bool is_fused_away(const TracedRank& rank, const Operator& reader, TensorId tensor) {
  const OperatorId writer = rank.producers[tensor];
  if (writer == kNoOperator || reader.kind != "mul") return false;
  const std::string& kind = rank.plan.graph.operators[writer].kind;
  return (kind == "silu" || kind == "gelu") && traits_of(rank.plan.job.runtime).fuses_gating;
}

}  // namespace

int64_t TracedRank::elements(TensorId tensor, const Layout& layout) const {
  return product(shard_shape(plan.graph.tensors[tensor].shape, layout, device));
}

StageTrace::StageTrace(TracedRank& rank, int stage, std::string label)
    : rank_(rank),
      lifetimes_(rank.lifetimes),
      stage_(rank.plan.stages[stage]),
      received_(stage > 0 ? rank.plan.stages[stage - 1].sends : std::vector<SentTensor>()),
      label_(std::move(label)) {
  runs_.reserve(stage_.blocks.size());
  for (const Block& block : stage_.blocks) {
    runs_.push_back({std::vector<std::optional<BufferId>>(block.uses.size()),
                     std::vector(block.instructions.size(), kNoBuffer)});
  }
}

BufferId StageTrace::write(TensorId id, const Layout& layout, std::string_view what) {
  return lifetimes_.write(fmt::format("{}{}{}", label_, tensor(id).name, what),
                          rank_.elements(id, layout) * element_bytes(tensor(id).dtype));
}

BufferId StageTrace::write_gradient(TensorId id, const Layout& layout) {
  const int width = gradient_element_bytes(tensor(id), rank_.plan.job.runtime);
  return lifetimes_.write(fmt::format("{}{} gradient", label_, tensor(id).name),
                          rank_.elements(id, layout) * width);
}

BufferId StageTrace::write_scratch(const Block& block, const Instruction& instruction, bool saved) {
  const Rule& rule = rank_.rules.at(instruction.op);
  if (rule.scratch.empty()) return kNoBuffer;
  const Operator& op = rank_.plan.graph.operators[instruction.op];
  LocalDims known;
  const auto learn = [&](const Dims& dims, TensorId id, const Layout& layout) {
    const Shape shape = shard_shape(tensor(id).shape, layout, rank_.device);
    for (int dim = 0; dim < count(dims); ++dim) known.emplace_back(dims[dim], shape[dim]);
  };
  for (int input = 0; input < count(op.inputs); ++input) {
    learn(rule.inputs[input], op.inputs[input], block.uses[instruction.inputs[input].use].layout);
  }
  for (int output = 0; output < count(op.outputs); ++output) {
    learn(rule.outputs[output], op.outputs[output], instruction.outputs[output]);
  }
  int64_t bytes = 0;
  for (const Scratch& scratch : rule.scratch) {
    int64_t size = scratch.saved == saved ? scratch.element_bytes : 0;
    for (const Dim& dim : scratch.dims) size *= local_length(rule, known, dim);
    bytes += size;
  }
  return lifetimes_.write(fmt::format("{}{} {}", label_, op.name, saved ? "saved" : "scratch"),
                          bytes);
}

// Each step writes a new buffer, except that a parameter's slice is a view.
BufferId StageTrace::delivered(int block, int use) {
  std::optional<BufferId>& known = runs_[block].uses[use];
  if (known) return *known;
  const Use& wanted = stage_.blocks[block].uses[use];
  BufferId buffer = buffer_of(values_, wanted.tensor);
  for (const Step& step : wanted.forward) {
    if (is_parameter(wanted.tensor) && !communicates(step)) continue;
    lifetimes_.read(buffer);
    buffer = write(wanted.tensor, step.to, " as " + to_text(step.to, rank_.plan.device_matrix));
    if (is_parameter(wanted.tensor)) {
      carried_.push_back({wanted.tensor, &step, buffer});
    } else {
      lifetimes_.tick();
    }
  }
  known = buffer;
  return buffer;
}

void StageTrace::gather(int block, BucketPhase phase) {
  if (block < 0 || block == count(stage_.blocks)) return;
  const Block& program = stage_.blocks[block];
  for (int use = 0; use < count(program.uses); ++use) {
    if (is_in_bucket(program, phase, program.uses[use].tensor)) delivered(block, use);
  }
  join_buckets(program, phase);
}

void StageTrace::join_buckets(const Block& block, BucketPhase phase) {
  for (const Bucket& bucket : block.buckets) {
    if (bucket.phase != phase) continue;
    std::vector<BufferId> members;
    for (const Carried& one : carried_) {
      if (one.step->kind == bucket.kind && one.step->axes == bucket.axes &&
          std::ranges::count(bucket.parameters, one.parameter) > 0) {
        members.push_back(one.buffer);
      }
    }
    lifetimes_.keep_adjacent(std::move(members));
  }
  carried_.clear();
}

void StageTrace::run_forward(int block) {
  const Block& program = stage_.blocks[block];
  for (int index = 0; index < count(program.instructions); ++index) {
    const Instruction& instruction = program.instructions[index];
    const Operator& op = rank_.plan.graph.operators[instruction.op];
    for (const Operand& operand : instruction.inputs) delivered(block, operand.use);
    for (const Operand& operand : instruction.inputs)
      lifetimes_.read(delivered(block, operand.use));
    const bool is_view = rank_.rules.at(instruction.op).work.kernel == Kernel::kView;
    for (int output = 0; output < count(op.outputs); ++output) {
      values_[op.outputs[output]] = is_view
                                        ? delivered(block, instruction.inputs[0].use)
                                        : write(op.outputs[output], instruction.outputs[output]);
    }
    runs_[block].saved_scratch[index] = write_scratch(program, instruction, true);
    write_scratch(program, instruction, false);
    lifetimes_.tick();
  }
}

void StageTrace::forward() {
  for (const SentTensor& sent : received_) values_[sent.tensor] = write(sent.tensor, sent.layout);
  gather(0, BucketPhase::kGather);
  for (int block = 0; block < count(stage_.blocks); ++block) {
    gather(block + 1, BucketPhase::kGather);
    run_forward(block);
    const Block& program = stage_.blocks[block];
    for (int use = 0; use < count(program.uses); ++use) {
      const bool is_redone =
          program.recompute == Recompute::kFull && !is_parameter(program.uses[use].tensor);
      if (program.uses[use].regather || is_redone) runs_[block].uses[use].reset();
    }
  }
  for (const SentTensor& sent : stage_.sends) lifetimes_.read(buffer_of(values_, sent.tensor));
  for (const Result& result : stage_.results) lifetimes_.read(buffer_of(values_, result.tensor));
  lifetimes_.tick();
}

void StageTrace::read_saved(int block, int index) {
  const Block& program = stage_.blocks[block];
  const Instruction& instruction = program.instructions[index];
  const Operator& op = rank_.plan.graph.operators[instruction.op];
  const Rule& rule = rank_.rules.at(instruction.op);
  std::vector<BufferId> saved;
  for (const int input : rule.saved_inputs) {
    if (is_fused_away(rank_, op, op.inputs[input])) continue;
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
  return std::ranges::any_of(use.backward, communicates)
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
    if (is_variable && !communicates(step)) continue;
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
