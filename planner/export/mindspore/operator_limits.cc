#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "device_matrix/shards.h"
#include "planner/export/mindspore/limits.h"
#include "planner/rules/catalog.h"

namespace shardplan {
namespace {

constexpr int64_t kMostMindSporeDevices = 4096;

void check_devices_and_batch(const Plan& plan) {
  const int64_t devices = device_count(plan.device_matrix);
  if (devices > kMostMindSporeDevices || (devices % 8 != 0 && 4 % devices != 0)) {
    throw NoSolution(fmt::format("it has {} devices, not 1, 2, 4 or a multiple of 8 up to {}",
                                 devices, kMostMindSporeDevices));
  }
  if (!std::ranges::is_sorted(plan.device_matrix.devices)) {
    throw NoSolution("its devices are not in the order of their ranks");
  }
  if (plan.micro_batches * plan.degrees.dp * plan.degrees.micro_batch != plan.job.global_batch) {
    throw NoSolution(
        fmt::format("the global batch of {} does not divide into micro-batches of {} with dp {}",
                    plan.job.global_batch, plan.degrees.micro_batch, plan.degrees.dp));
  }
}

void check_blocks_of(const Plan& plan, TensorId id, const Layout& layout) {
  const Tensor& tensor = plan.graph.tensors[id];
  for (int dim = 0; dim < count(layout.dims); ++dim) {
    const Cuts& cuts = layout.dims[dim];
    const bool is_striped = std::ranges::any_of(cuts, &Cut::is_local);
    if (!is_striped && splits_evenly(tensor.shape[dim], cuts)) continue;
    throw NoSolution(fmt::format(
        "{} of shape {} is laid out as {}, which {} dimension {}", in_quotes(tensor.name),
        shape_text(tensor.shape), to_text(layout, plan.device_matrix),
        is_striped ? "gives a device several pieces of" : "does not evenly divide", dim));
  }
}

// Only a convolution exchanges halos, and only with direct neighbours.
bool mindspore_takes(const HaloExchange& halo, const std::string& kind, int dims) {
  const WindowedSplit& split = halo.split;
  const Window& window = split.window;
  const int64_t shards = parts_of(split.cuts);
  const int64_t held = split.input_length / shards;
  if (kind != "conv" && !kind.ends_with("_pool")) return false;
  if (dims < 4 || halo.dim > 3) return false;
  const int64_t surplus = (split.output_length * window.stride) - split.input_length;
  if (window.span() <= window.stride) return window.pad_before == 0 && surplus == 0;
  const int64_t overlap = window.span() - window.stride - window.pad_before;
  if (kind != "conv" || surplus % shards != 0 || surplus + overlap < 0) return false;
  const auto fits_at = [&](int64_t border) {
    const int64_t shift = surplus / shards * border;
    const auto [least, most] = std::minmax({window.pad_before - shift, overlap + shift});
    return least >= 0 && most <= held;
  };
  return fits_at(1) && fits_at(shards - 1);
}

void check_instruction(const Plan& plan, const Block& block, const Instruction& instruction) {
  const Operator& op = plan.graph.operators[instruction.op];
  const auto fail = [&](std::string_view cause) {
    throw NoSolution(fmt::format("operator {} {}", in_quotes(op.name), cause));
  };
  if (instruction.dispatch) fail("sends tokens to their experts (ep), which no strategy does");
  const Call call = call_of(plan.graph, op);
  for (int index = 0; index < count(op.inputs); ++index) {
    const Layout& layout = block.uses[instruction.inputs[index].use].layout;
    check_blocks_of(plan, op.inputs[index], layout);
    if (layout.pending.empty()) continue;
    const std::vector<int> biases = rule_for(call).added_once;
    if (std::ranges::find(biases, index) != biases.end()) continue;
    fail(fmt::format("takes {} as a pending sum, but each sum is settled where it arises",
                     in_quotes(call.input(index).name)));
  }
  for (int index = 0; index < count(op.outputs); ++index) {
    check_blocks_of(plan, op.outputs[index], instruction.outputs[index]);
  }
  for (const HaloExchange& halo : instruction.halos) {
    if (mindspore_takes(halo, op.kind, count(call.shape(0)))) continue;
    fail(fmt::format("is split along dimension {}, with a window that is not exchanged", halo.dim));
  }
  if (op.kind == "conv" && call.integer("groups", 1) > 1 &&
      !split_axes(block.uses[instruction.inputs[1].use].layout).empty()) {
    fail("splits the channels of a grouped convolution");
  }
}

}  // namespace

void check_mindspore_operators(const Plan& plan) {
  check_devices_and_batch(plan);
  for (const Stage& stage : plan.stages) {
    for (const LoadedTensor& loaded : stage.loaded) {
      check_blocks_of(plan, loaded.tensor, loaded.layout);
    }
    for (const StoredParameter& parameter : stage.parameters) {
      check_blocks_of(plan, parameter.tensor, parameter.optimizer);
    }
    for (const Block& block : stage.blocks) {
      for (const Instruction& instruction : block.instructions) {
        check_instruction(plan, block, instruction);
      }
    }
  }
}

}  // namespace shardplan
