#include "planner/plan/block_memory.h"

#include <algorithm>
#include <array>
#include <limits>
#include <unordered_map>
#include <utility>

#include "planner/plan/fusion.h"

namespace shardplan {
namespace {

using Category = int64_t MemoryBreakdown::*;

constexpr std::array kCategories = {
    &MemoryBreakdown::weights,          &MemoryBreakdown::gradients,
    &MemoryBreakdown::optimizer_state,  &MemoryBreakdown::activations,
    &MemoryBreakdown::gathered_weights, &MemoryBreakdown::logits,
    &MemoryBreakdown::workspace};

constexpr int kNever = std::numeric_limits<int>::max();

// Times are operators, counted from the segment's first. A view adds no buffer.
struct Buffer {
  int64_t bytes = 0;  // 0 if it is counted elsewhere
  int born = 0;
  int last_read = 0;
  int saved_at = kNever;  // backward frees it once it has passed this operator
  bool has_gradient = false;
  bool is_logits = false;
  bool enters = false;  // from an earlier block
};

// Bytes that are held while the operators from `first` to `last` run.
class Occupancy {
 public:
  explicit Occupancy(int operators) : changes_(operators + 1) {}

  void hold(Category category, int64_t bytes, int first, int last) {
    if (first > last) return;
    changes_[first].*category += bytes;
    changes_[last + 1].*category -= bytes;
  }

  MemoryBreakdown fullest() const {
    MemoryBreakdown now;
    MemoryBreakdown most;
    for (const MemoryBreakdown& change : changes_) {
      now = now + change;
      if (total(now) > total(most)) most = now;
    }
    return most;
  }

 private:
  std::vector<MemoryBreakdown> changes_;
};

class MemoryTracer {
 public:
  MemoryTracer(const Pricer& pricer, const Choices& choices, const RoutedBlock& block)
      : pricer_(pricer),
        model_(pricer.model()),
        choices_(choices),
        block_(block),
        segment_(model_.folded.segments[block.segment]),
        last_(segment_.end - segment_.begin - 1) {
    for (int time = 0; time <= last_; ++time) trace_operator(time);
    for (const int site : model_.departures[block.segment]) {
      const UseSite& use = model_.uses[site];
      if (use.segment > block.segment) trace_departure(use.tensor, use);
      if (use.segment == block.segment && use.carried) trace_departure(*use.carried, use);
    }
  }

  BlockMemory memory() const {
    const Footprint plain = footprint(false);
    Footprint full = {.kept = {.activations = shared_bytes_}, .peak = plain.peak};
    for (const Buffer& buffer : buffers_) {
      if (!buffer.enters) continue;
      full.kept.activations += buffer.bytes;
      if (buffer.saved_at == kNever) full.peak.activations += buffer.bytes;
    }
    BlockMemory memory = {{plain, footprint(true), full}};
    add_parameters(memory);
    return memory;
  }

 private:
  bool is_parameter(TensorId tensor) const {
    return model_.tensor(tensor).kind == TensorKind::kParameter;
  }

  int add_buffer(TensorId tensor, int64_t bytes, int time) {
    buffers_.push_back({.bytes = bytes,
                        .born = time,
                        .last_read = time,
                        .has_gradient = model_.tensor(tensor).needs_gradient});
    return count(buffers_) - 1;
  }

  // What all repeats of a segment read is kept by the block that wrote it.
  int source_buffer(const RoutedUse& use) {
    const UseSite& site = model_.uses[use.site];
    const auto [entry, is_new] = tensor_buffers_.try_emplace(site.tensor);
    if (is_new) {
      const bool enters = model_.producers[use.tensor] != kNoOperator &&
                          (segment_.repeats == 1 || site.carried.has_value());
      const Layout& layout = origin_of(model_, choices_, use.tensor).value;
      entry->second =
          add_buffer(use.tensor, enters ? pricer_.shard_bytes(use.tensor, layout) : 0, 0);
      buffers_.back().enters = enters;
    }
    return entry->second;
  }

  void trace_delivery(const RoutedUse& use, int time) {
    const int source = source_buffer(use);
    buffers_[source].last_read = time;
    int delivered = source;
    if (!use.forward->steps.empty() && !is_parameter(use.tensor)) {
      const Layout& layout = choices_.uses[use.site].placement.value;
      delivered = add_buffer(use.tensor, pricer_.shard_bytes(use.tensor, layout), time);
    }
    use_buffers_.push_back(delivered);
  }

  void save(int buffer, int time) {
    buffers_[buffer].saved_at = std::min(buffers_[buffer].saved_at, time);
  }

  void trace_operator(int time) {
    const OperatorId id = segment_.begin + time;
    const Operator& op = model_.graph().operators[id];
    const Rule& rule = model_.rules[id];
    const std::vector<int>& uses = block_.use_of[time];
    for (const int use : uses) {
      if (use == count(use_buffers_)) trace_delivery(block_.uses[use], time);
      buffers_[use_buffers_[use]].last_read = time;
    }
    if (rule.is_loss) buffers_[use_buffers_[uses[0]]].is_logits = true;
    for (int index = 0; index < count(op.outputs); ++index) {
      const TensorId output = op.outputs[index];
      const Layout& layout = choices_.operators[id].outputs[index].value;
      tensor_buffers_[output] = rule.work.kernel == Kernel::kView
                                    ? use_buffers_[uses[0]]
                                    : add_buffer(output, pricer_.shard_bytes(output, layout), time);
    }
    scratch_.push_back(scratch_bytes(rule, local_sizes(rule, choices_.operators[id].strategy)));
    if (model_.tensor(op.outputs[0]).needs_gradient) {
      trace_saves(time);
    } else {
      scratch_.back() = {.passing = scratch_.back().passing + scratch_.back().saved};
    }
  }

  void trace_saves(int time) {
    const OperatorId id = segment_.begin + time;
    for (const int input : model_.rules[id].saved_inputs) {
      const int index = block_.use_of[time][input];
      const RoutedUse& use = block_.uses[index];
      if (is_fused_gate(pricer_.setting(), model_.uses[use.site])) continue;
      save(use.regather ? source_buffer(use) : use_buffers_[index], time);
      if (use.regather && use_buffers_[index] != source_buffer(use)) {
        regathered_.emplace_back(time, buffers_[use_buffers_[index]].bytes);
      }
    }
    for (const int output : model_.rules[id].saved_outputs) {
      save(tensor_buffers_.at(model_.graph().operators[id].outputs[output]), time);
    }
  }

  // A tensor that a later block reads lives to the end of this one.
  void trace_departure(TensorId tensor, const UseSite& reader) {
    const OperatorId writer = model_.producers[tensor];
    if (writer < segment_.begin || writer >= segment_.end) return;
    Buffer& buffer = buffers_[tensor_buffers_.at(tensor)];
    buffer.last_read = last_;
    if (model_.folded.segments[reader.segment].repeats > 1 && !reader.carried) {
      shared_bytes_ += std::exchange(buffer.bytes, 0);
    }
  }

  // Backward passes the operators in reverse, so at each it still holds what was saved up to there,
  // and a gradient for each value that was alive there.
  Footprint footprint(bool selective) const {
    Occupancy forward(last_ + 1);
    Occupancy backward(last_ + 1);
    MemoryBreakdown kept;
    const auto keep = [&](Category category, int64_t bytes, int time) {
      kept.*category += bytes;
      forward.hold(category, bytes, time, last_);
      backward.hold(category, bytes, time, last_);
    };
    keep(&MemoryBreakdown::activations, shared_bytes_, 0);
    for (const Buffer& buffer : buffers_) {
      const Category in_flight =
          buffer.is_logits ? &MemoryBreakdown::logits : &MemoryBreakdown::workspace;
      if (buffer.saved_at != kNever) {
        keep(&MemoryBreakdown::activations, buffer.bytes, buffer.saved_at);
      }
      forward.hold(in_flight, buffer.bytes, buffer.born,
                   std::min(buffer.last_read, buffer.saved_at - 1));
      if (buffer.has_gradient)
        backward.hold(in_flight, buffer.bytes, buffer.born, buffer.last_read);
    }
    for (const auto& [time, bytes] : regathered_) {
      backward.hold(&MemoryBreakdown::workspace, bytes, time, time);
    }
    for (int time = 0; time <= last_; ++time) {
      const Rule& rule = model_.rules[segment_.begin + time];
      const int64_t saved = selective && recomputes_selectively(rule) ? 0 : scratch_[time].saved;
      const int64_t passing = scratch_[time].passing + scratch_[time].saved - saved;
      keep(rule.is_loss ? &MemoryBreakdown::logits : &MemoryBreakdown::activations, saved, time);
      for (Occupancy* pass : {&forward, &backward}) {
        pass->hold(rule.is_loss ? &MemoryBreakdown::logits : &MemoryBreakdown::workspace, passing,
                   time, time);
      }
    }
    return {kept, std::ranges::max({forward.fullest(), backward.fullest()}, {}, total)};
  }

  // A block's gathered weights are held throughout it. A gradient that must be scattered is held
  // until the block's bucket leaves; any other only until it is added to its sum.
  void add_parameters(BlockMemory& memory) const {
    MemoryBreakdown held;
    MemoryBreakdown kept;
    for (const RoutedUse& use : block_.uses) {
      if (!is_parameter(use.tensor)) continue;
      const int64_t bytes =
          pricer_.shard_bytes(use.tensor, choices_.uses[use.site].placement.value);
      if (has_collective(*use.forward)) {
        memory.gathered_bytes += bytes;
        if (use.saved && !use.regather) kept.gathered_weights += bytes;
      }
      if (use.backward == nullptr) continue;
      if (has_collective(*use.backward)) {
        held.gathered_weights += use.backward->steps.front().bytes;
      } else {
        held.workspace = std::max(held.workspace, bytes);
      }
    }
    held.gathered_weights += memory.gathered_bytes;
    ByRecompute<Footprint>& all = memory.footprints;
    for (Footprint* footprint : {&all.none, &all.selective, &all.full}) {
      footprint->kept = footprint->kept + kept;
      footprint->peak = footprint->peak + held;
    }
  }

  const Pricer& pricer_;
  const Model& model_;
  const Choices& choices_;
  const RoutedBlock& block_;
  const Segment& segment_;
  int last_;
  std::vector<Buffer> buffers_;
  std::unordered_map<TensorId, int> tensor_buffers_;
  std::vector<int> use_buffers_;
  std::vector<ScratchBytes> scratch_;                // by time
  std::vector<std::pair<int, int64_t>> regathered_;  // times and bytes
  int64_t shared_bytes_ = 0;
};

}  // namespace

BlockMemory block_memory(const Pricer& pricer, const Choices& choices, const RoutedBlock& block) {
  return MemoryTracer(pricer, choices, block).memory();
}

bool recomputes_selectively(const Rule& rule) {
  return std::ranges::any_of(rule.factors, &Factor::counts_heads);
}

MemoryBreakdown operator+(MemoryBreakdown a, const MemoryBreakdown& b) {
  for (const Category category : kCategories) a.*category += b.*category;
  return a;
}

MemoryBreakdown operator*(MemoryBreakdown memory, int64_t times) {
  for (const Category category : kCategories) memory.*category *= times;
  return memory;
}

}  // namespace shardplan
