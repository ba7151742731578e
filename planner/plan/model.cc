#include "planner/plan/model.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "base/errors.h"
#include "planner/rules/catalog.h"

namespace shardplan {
namespace {

// Sums of bytes over a whole model stay far from overflow below this many elements.
constexpr double kMaxModelElements = 0x1p55;

// A reader may join only the latest sites of its tensor, lest one with very many unlike readers
// take quadratic time.
constexpr int kMostSitesCompared = 64;

// Whether two readers of one tensor can always agree on its layout.
bool are_like_readers(const Model& model, std::span<const int> marks, Reader a, Reader b) {
  const Operator& first = model.graph().operators[a.op];
  const Operator& second = model.graph().operators[b.op];
  const auto kind_of = [&](TensorId id) { return model.tensor(id).kind; };
  const auto factors_of = [&](Reader reader) {
    std::vector<std::pair<int64_t, FactorKind>> factors;
    for (const Dim& dim : model.rules[reader.op].inputs[reader.input]) {
      for (const FactorId id : dim) {
        const Factor& factor = model.rules[reader.op].factors[id];
        factors.emplace_back(factor.size, factor.kind);
      }
    }
    return factors;
  };
  return a.op != b.op && a.input == b.input && first.kind == second.kind &&
         first.attributes == second.attributes &&
         (marks.empty() || (marks[first.outputs[0]] == 0 && marks[second.outputs[0]] == 0)) &&
         std::ranges::equal(first.inputs, second.inputs, {}, kind_of, kind_of) &&
         factors_of(a) == factors_of(b);
}

UseSite site_for(const Model& model, Reader reader, std::optional<TensorId> carried) {
  const Operator& op = model.graph().operators[reader.op];
  const bool has_backward = std::ranges::any_of(
      op.outputs, [&](TensorId output) { return model.tensor(output).needs_gradient; });
  const TensorId tensor = op.inputs[reader.input];
  // Recomputation reads every parameter again, a bias too.
  const bool read_again = model.tensor(tensor).kind == TensorKind::kParameter &&
                          is_recomputable(model, model.segment_of[reader.op]);
  const bool saved = std::ranges::count(model.rules[reader.op].saved_inputs, reader.input) > 0;
  return {.tensor = tensor,
          .carried = carried,
          .segment = model.segment_of[reader.op],
          .readers = {reader},
          .needs_gradient = has_backward && model.tensor(tensor).needs_gradient,
          .saved = read_again || (has_backward && saved)};
}

void add_uses(Model& model, std::span<const int> marks, const std::stop_token& stop) {
  std::map<std::pair<OperatorId, int>, std::optional<TensorId>> carried;
  for (const Carry& carry : model.folded.carries) carried[{carry.op, carry.input}] = carry.previous;
  std::vector<std::vector<int>> uses_by_tensor(model.tensor_count());
  model.use_of.resize(model.operator_count());
  for (OperatorId op = 0; op < model.operator_count(); ++op) {
    throw_if_stopped(stop);
    for (int input = 0; input < count(model.graph().operators[op].inputs); ++input) {
      const auto carry = carried.find({op, input});
      const UseSite site =
          site_for(model, {op, input}, carry == carried.end() ? std::nullopt : carry->second);
      std::vector<int>& known = uses_by_tensor[site.tensor];
      const auto latest = known.end() - std::min(count(known), kMostSitesCompared);
      auto shared = std::find_if(latest, known.end(), [&](int index) {
        const UseSite& use = model.uses[index];
        return std::tie(use.segment, use.carried, use.needs_gradient) ==
                   std::tie(site.segment, site.carried, site.needs_gradient) &&
               are_like_readers(model, marks, use.readers.front(), {op, input});
      });
      if (shared == known.end()) {
        if (known.empty()) model.first_segment[site.tensor] = site.segment;
        shared = known.insert(known.end(), count(model.uses));
        model.uses.push_back(site);
      } else {
        model.uses[*shared].readers.push_back({op, input});
        model.uses[*shared].saved |= site.saved;
      }
      model.use_of[op].push_back(*shared);
    }
  }
}

void mark_keepers(Model& model) {
  std::vector<TensorId> memory_of(model.tensor_count());
  std::vector<bool> kept(model.tensor_count(), true);
  std::iota(memory_of.begin(), memory_of.end(), 0);
  for (OperatorId id = 0; id < model.operator_count(); ++id) {
    const Operator& op = model.graph().operators[id];
    const Rule& rule = model.rules[id];
    for (const TensorId output : op.outputs) {
      kept[output] = !rule.saved_outputs.empty();
      if (rule.work.kernel != Kernel::kView) continue;
      // The pieces of a split are different memory, unless all of it is kept.
      const TensorId viewed = memory_of[op.inputs[0]];
      if (count(op.outputs) == 1 || kept[viewed]) memory_of[output] = viewed;
    }
  }
  for (UseSite& use : model.uses) {
    use.keeps = use.saved && !kept[memory_of[use.tensor]];
    if (use.keeps) kept[memory_of[use.tensor]] = true;
  }
}

void find_layers(Model& model) {
  const std::vector<Segment>& segments = model.folded.segments;
  model.layers_end = count(segments);
  bool found = false;
  for (int segment = 0; segment < count(segments); ++segment) {
    if (segments[segment].repeats == 1) continue;
    if (!found) model.layers_begin = segment;
    model.layers_end = segment + 1;
    found = true;
  }
}

void mark_departures(Model& model) {
  model.is_carried.resize(model.tensor_count());
  for (const Carry& carry : model.folded.carries) model.is_carried[carry.previous] = true;
  model.is_output.resize(model.tensor_count());
  for (const TensorId output : model.graph().outputs) model.is_output[output] = true;
  model.departures.resize(model.folded.segments.size());
  for (int site = 0; site < count(model.uses); ++site) {
    const UseSite& use = model.uses[site];
    const OperatorId writer = model.producers[use.tensor];
    if (writer != kNoOperator && model.segment_of[writer] < use.segment) {
      model.departures[model.segment_of[writer]].push_back(site);
    }
    if (use.carried) model.departures[use.segment].push_back(site);
  }
}

double scaled_length(const Parts& parts, int64_t samples) {
  double length = 1;
  for (const Part& part : parts) {
    length *= static_cast<double>(part.role == Role::kBatch ? samples : part.size);
  }
  return length;
}

// Returns the length that the parts make up.
int64_t resize_batch(Parts& parts, int64_t samples) {
  int64_t length = 1;
  for (Part& part : parts) {
    if (part.role == Role::kBatch) part.size = samples;
    length *= part.size;
  }
  return length;
}

}  // namespace

Model model_of(FoldedGraph folded, std::span<const int> marks, const std::stop_token& stop) {
  Model model = {.folded = std::move(folded)};
  for (const Operator& op : model.graph().operators) {
    throw_if_stopped(stop);
    model.rules.push_back(rule_for(call_of(model.graph(), op)));
  }
  model.structure = trace_structure(model.folded, model.rules);
  model.producers = producers(model.graph());
  for (int segment = 0; segment < count(model.folded.segments); ++segment) {
    model.segment_of.resize(model.folded.segments[segment].end, segment);
  }
  model.first_segment.resize(model.tensor_count());
  find_layers(model);
  add_uses(model, marks, stop);
  mark_keepers(model);
  mark_departures(model);
  return model;
}

bool is_recomputable(const Model& model, int segment) {
  return model.layers_begin <= segment && segment < model.layers_end;
}

bool within_size_limits(const Model& model, int64_t samples) {
  const bool resized = samples != batch_length(model.graph());
  double total = 0;
  for (TensorId id = 0; id < model.tensor_count(); ++id) {
    double elements = 1;
    for (const Parts& parts : model.structure.dims[id]) elements *= scaled_length(parts, samples);
    if (resized && elements > static_cast<double>(kMaxTensorElements)) return false;
    total += (resized ? elements : static_cast<double>(product(model.tensor(id).shape))) *
             model.folded.copies[id];
  }
  for (OperatorId op = 0; op < model.operator_count(); ++op) {
    for (const Scratch& scratch : model.rules[op].scratch) {
      double elements = model.repeats_of(op);
      for (const Dim& dim : scratch.dims) {
        for (const FactorId factor : dim) {
          elements *= scaled_length(model.structure.factors[op][factor], samples);
        }
      }
      total += elements;
    }
  }
  return total <= kMaxModelElements;
}

Model sized_for(Model model, int64_t samples) {
  if (samples == batch_length(model.graph()).value_or(samples)) return model;
  for (TensorId id = 0; id < model.tensor_count(); ++id) {
    Shape& shape = model.folded.graph.tensors[id].shape;
    for (int dim = 0; dim < count(shape); ++dim) {
      shape[dim] = resize_batch(model.structure.dims[id][dim], samples);
    }
  }
  for (OperatorId op = 0; op < model.operator_count(); ++op) {
    std::vector<Factor>& factors = model.rules[op].factors;
    for (FactorId factor = 0; factor < count(factors); ++factor) {
      factors[factor].size = resize_batch(model.structure.factors[op][factor], samples);
    }
  }
  return model;
}

}  // namespace shardplan
