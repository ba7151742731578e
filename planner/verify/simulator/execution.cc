#include "planner/verify/simulator/execution.h"

#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include "base/errors.h"
#include "base/text.h"
#include "base/within.h"

namespace shardplan::numeric {
namespace {

template <typename Item>
const Item& listed(const std::vector<Item>& items, int index, std::string_view what) {
  if (index < 0 || index >= count(items)) refuse("there is no {} {}", what, index);
  return items[index];
}

// No shards at all stand for zeros.
void accumulate(Shards& sum, Shards term) {
  for (int worker = 0; worker < count(sum); ++worker) {
    expect_shape(term[worker], sum[worker].shape);
    term[worker] = std::move(term[worker]) + std::move(sum[worker]);
  }
  sum = std::move(term);
}

Placed placed_as(Shards shards, std::vector<Region> regions) {
  regions.resize(shards.size());
  for (int worker = 0; worker < count(shards); ++worker) {
    expect_shape(shards[worker], region_shape(regions[worker]));
  }
  return {std::move(shards), std::move(regions)};
}

Shards shards_of(const Array& whole, const std::vector<Region>& regions) {
  Shards shards;
  shards.reserve(regions.size());
  for (const Region& region : regions) shards.push_back(take(whole, region));
  return shards;
}

struct UseRun {
  Placed value;  // until the end of the block's forward
  Shards gradient;
  int first_reader = -1;
  bool regathered = false;
};

struct BlockRun {
  const Block& block;
  std::vector<UseRun> uses;
  std::deque<InstructionRun> instructions;
};

class Executor {
 public:
  Executor(const Plan& plan, const WholeStep& step, const SeededData& data, uint64_t seed)
      : graph_(plan.graph),
        step_(step),
        data_(data),
        seed_(seed),
        network_(plan),
        values_(graph_.tensors.size()),
        gradients_(graph_.tensors.size()) {
    done_.outputs = done_.gradients = done_.weights = std::vector<Placed>(graph_.tensors.size());
    done_.noise.resize(graph_.operators.size());
  }

  Execution run(const Stage& stage, const std::stop_token& stop) && {
    for (const LoadedTensor& loaded : stage.loaded) load(loaded.tensor, loaded.layout);
    for (const StoredParameter& stored : stage.parameters) load(stored.tensor, stored.stored);
    std::deque<BlockRun> blocks;
    for (const Block& block : stage.blocks) {
      forward(blocks.emplace_back(block, std::vector<UseRun>(block.uses.size())), stop);
    }
    for (const Result& result : stage.results) {
      within(named("the result", result.tensor), [&] { deliver(result); });
    }
    for (; !blocks.empty(); blocks.pop_back()) backward(blocks.back(), stop);
    for (const LoadedTensor& loaded : stage.loaded) {
      within(named("the gradient of", loaded.tensor), [&] { hand_back(loaded); });
    }
    for (const StoredParameter& parameter : stage.parameters) {
      within(named("the update of", parameter.tensor), [&] { update(parameter); });
    }
    done_.collectives = network_.collectives();
    return std::move(done_);
  }

 private:
  const Tensor& tensor(TensorId id) const { return listed(graph_.tensors, id, "tensor"); }

  std::string named(std::string_view what, TensorId id) const {
    return fmt::format("{} {}", what, in_quotes(tensor(id).name));
  }

  std::string named(std::string_view pass, const Instruction& instruction) const {
    const Operator& op = listed(graph_.operators, instruction.op, "operator");
    return fmt::format("{} of operator {}", pass, in_quotes(op.name));
  }

  // By worker, in the whole step's tensor.
  std::vector<Region> regions(TensorId id, const Layout& layout) const {
    const std::vector<Region> by_device = network_.regions(tensor(id).shape, layout);
    std::vector<Region> all;
    for (int micro_batch = 0; micro_batch < step_.micro_batches; ++micro_batch) {
      for (const Region& region : by_device) {
        all.push_back(region_in_step(step_, id, micro_batch, region));
      }
    }
    return all;
  }

  void load(TensorId id, const Layout& layout) {
    within(named("loading", id), [&] {
      if (tensor(id).kind == TensorKind::kActivation) refuse("an operator writes it");
      values_[id] = shards_of(data_.values[id], regions(id, layout));
    });
  }

  Shards after_steps(TensorId id, const std::vector<Step>& steps) {
    if (values_[id].empty()) refuse("nothing has loaded or written it");
    return network_.run(steps, tensor(id).shape, values_[id]);
  }

  Placed fetch(const Use& use) {
    return within(named("a use of", use.tensor), [&] {
      return placed_as(after_steps(use.tensor, use.forward), regions(use.tensor, use.layout));
    });
  }

  void forward(BlockRun& run, const std::stop_token& stop) {
    for (const Instruction& instruction : run.block.instructions) {
      throw_if_stopped(stop);
      within(named("forward", instruction), [&] { forward(run, instruction); });
    }
    for (UseRun& use : run.uses) use.value = {};
  }

  void forward(BlockRun& run, const Instruction& instruction) {
    const Operator& op = graph_.operators[instruction.op];
    if (instruction.inputs.size() != op.inputs.size() ||
        instruction.outputs.size() != op.outputs.size()) {
      refuse("it needs {} operands and {} output layouts", op.inputs.size(), op.outputs.size());
    }
    std::vector<const Placed*> inputs;
    for (const Operand& operand : instruction.inputs) {
      const Use& use = listed(run.block.uses, operand.use, "use");
      if (use.tensor != op.inputs[inputs.size()]) refuse("{}", named("it is given", use.tensor));
      UseRun& shared = run.uses[operand.use];
      if (shared.first_reader < 0) shared = {fetch(use), {}, count(run.instructions)};
      inputs.push_back(&shared.value);
    }
    std::vector<std::vector<Region>> outputs;
    outputs.reserve(instruction.outputs.size());
    for (const Layout& layout : instruction.outputs) {
      outputs.push_back(regions(op.outputs[outputs.size()], layout));
    }
    InstructionRun& running = run.instructions.emplace_back(instruction, step_, network_);
    std::vector<Shards> results = running.forward(inputs, outputs, seed_);
    for (int output = 0; output < count(results); ++output) {
      values_[op.outputs[output]] = std::move(results[output]);
    }
    done_.noise[instruction.op] = running.noise();
  }

  // Micro-batches keep their own samples, and add up what has none.
  Shards gathered_over_step(TensorId id, Shards shards) const {
    if (has_batch(step_, id)) return shards;
    return network_.sum_over_micro_batches(std::move(shards));
  }

  void deliver(const Result& result) {
    const TensorId id = result.tensor;
    if (std::ranges::count(graph_.outputs, id) == 0) refuse("it is no output of the graph");
    const std::vector<Region> held = regions(id, result.layout);
    Shards shards = gathered_over_step(id, after_steps(id, {}));
    done_.outputs[id] =
        placed_as(network_.run(result.steps, tensor(id).shape, std::move(shards)), held);
    if (tensor(id).needs_gradient) accumulate(gradients_[id], shards_of(data_.gradients[id], held));
  }

  // A use's gradient is complete, and goes to its origin, after its first reader's backward.
  void backward(BlockRun& run, const std::stop_token& stop) {
    for (; !run.instructions.empty(); run.instructions.pop_back()) {
      throw_if_stopped(stop);
      const int index = count(run.instructions) - 1;
      const Instruction& instruction = run.block.instructions[index];
      within(named("backward", instruction), [&] { backward(run, instruction); });
      for (const Operand& operand : instruction.inputs) {
        UseRun& shared = run.uses[operand.use];
        if (shared.first_reader != index || shared.gradient.empty()) continue;
        const Use& use = run.block.uses[operand.use];
        within(named("the gradient of", use.tensor), [&] {
          accumulate(gradients_[use.tensor], network_.run(use.backward, tensor(use.tensor).shape,
                                                          std::exchange(shared.gradient, {})));
        });
      }
    }
  }

  void backward(BlockRun& run, const Instruction& instruction) {
    std::vector<Shards> gradients;
    for (const TensorId output : graph_.operators[instruction.op].outputs) {
      gradients.push_back(std::move(gradients_[output]));
    }
    if (std::ranges::all_of(gradients, &Shards::empty)) return;
    gradients = run.instructions.back().backward(std::move(gradients));
    for (int input = 0; input < count(gradients); ++input) {
      const Operand& operand = instruction.inputs[input];
      const Use& use = run.block.uses[operand.use];
      UseRun& shared = run.uses[operand.use];
      if (use.regather && !std::exchange(shared.regathered, true)) fetch(use);
      if (!use.gradient) continue;
      Shards own =
          network_.run(operand.backward, tensor(use.tensor).shape, std::move(gradients[input]));
      accumulate(shared.gradient,
                 placed_as(std::move(own), regions(use.tensor, *use.gradient)).shards);
    }
  }

  // Accumulated over the micro-batches.
  Placed final_gradient(TensorId id, const Layout& layout) {
    std::vector<Region> held = regions(id, layout);
    Shards shards = shards_of(filled(step_.graph.tensors[id].shape), held);
    if (!gradients_[id].empty()) accumulate(shards, gradients_[id]);
    return placed_as(gathered_over_step(id, std::move(shards)), std::move(held));
  }

  void hand_back(const LoadedTensor& loaded) {
    if (!tensor(loaded.tensor).needs_gradient) return;
    done_.gradients[loaded.tensor] = final_gradient(loaded.tensor, loaded.layout);
  }

  // The optimizer has master weights of its own, and takes one step of plain gradient descent.
  void update(const StoredParameter& parameter) {
    const TensorId id = parameter.tensor;
    if (!tensor(id).needs_gradient) return;
    const Shape& shape = tensor(id).shape;
    Placed& gradient = done_.gradients[id];
    gradient = placed_as(
        network_.run(parameter.sync, shape, final_gradient(id, parameter.gradient).shards),
        regions(id, parameter.optimizer));
    Shards weights = shards_of(data_.values[id], gradient.regions);
    for (int device = 0; device < count(weights); ++device) {
      weights[device] = std::move(weights[device]) - gradient.shards[device];
    }
    done_.weights[id] = placed_as(network_.run(parameter.update, shape, std::move(weights)),
                                  regions(id, parameter.stored));
  }

  const Graph& graph_;  // of one micro-batch
  const WholeStep& step_;
  const SeededData& data_;
  uint64_t seed_;
  Network network_;
  std::vector<Shards> values_;  // by tensor, as loaded, stored or written
  std::vector<Shards> gradients_;
  Execution done_;
};

}  // namespace

Execution execute(const Plan& plan, const WholeStep& step, const SeededData& data, uint64_t seed,
                  const std::stop_token& stop) {
  if (plan.stages.size() != 1) refuse("the plan has {} stages, not one", plan.stages.size());
  std::vector<int> runs(plan.graph.operators.size());
  for (const Block& block : plan.stages[0].blocks) {
    for (const Instruction& instruction : block.instructions) {
      listed(runs, instruction.op, "operator");
      ++runs[instruction.op];
    }
  }
  for (OperatorId op = 0; op < count(runs); ++op) {
    if (runs[op] == 1) continue;
    refuse("operator {} has {} instructions", in_quotes(plan.graph.operators[op].name), runs[op]);
  }
  return Executor(plan, step, data, seed).run(plan.stages[0], stop);
}

}  // namespace shardplan::numeric
