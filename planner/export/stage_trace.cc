#include "planner/export/stage_trace.h"

#include <algorithm>

#include <fmt/core.h>

#include "device_matrix/shards.h"
#include "planner/cost/training_state.h"

namespace shardplan {
namespace {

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
    if (is_parameter(wanted.tensor) && !is_collective(step.kind)) continue;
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

}  // namespace shardplan
