#include "planner/export/trainers/layers.h"

#include <algorithm>
#include <string>

#include "base/text.h"
#include "planner/export/inexpressible.h"
#include "planner/rules/call.h"

namespace shardplan {
namespace {

// The operators that a parameter has a part in, in order. Masks and rotary tables are left out,
// since a framework makes those wherever it needs them.
struct Trunk {
  std::vector<OperatorId> operators;
  std::vector<bool> is_narrow;  // by place: just one activation is alive before that operator
};

Trunk trunk_of(const Graph& graph) {
  Trunk trunk;
  std::vector<int> written(graph.tensors.size(), -1);
  std::vector<int> last_read(graph.tensors.size(), -1);
  const auto is_learned = [&](TensorId id) {
    return written[id] >= 0 || graph.tensors[id].kind == TensorKind::kParameter;
  };
  for (OperatorId id = 0; id < count(graph.operators); ++id) {
    const Operator& op = graph.operators[id];
    if (std::ranges::none_of(op.inputs, is_learned)) continue;
    for (const TensorId input : op.inputs) last_read[input] = count(trunk.operators);
    for (const TensorId output : op.outputs) written[output] = count(trunk.operators);
    trunk.operators.push_back(id);
  }
  std::vector<int> changes(trunk.operators.size() + 1);
  for (TensorId id = 0; id < count(graph.tensors); ++id) {
    if (written[id] < 0 || last_read[id] < 0) continue;
    ++changes[written[id] + 1];
    --changes[last_read[id] + 1];
  }
  int alive = 0;
  trunk.is_narrow.reserve(changes.size());
  for (const int change : changes) {
    alive += change;
    trunk.is_narrow.push_back(alive == 1);
  }
  return trunk;
}

// Places along the trunk.
struct LayerBounds {
  std::vector<int> attentions;
  std::vector<int> begins;  // and lastly where the head begins
  Shape passed;             // the shape of what a layer takes and gives
};

LayerBounds bounds_of_layers(const Graph& graph, const Trunk& trunk) {
  LayerBounds bounds;
  const auto operator_at = [&](int place) -> const Operator& {
    return graph.operators[trunk.operators[place]];
  };
  const auto shape_at = [&](int place) {
    return graph.tensors[operator_at(place).outputs[0]].shape;
  };
  int narrow = 0;
  for (int place = 0; place < count(trunk.operators); ++place) {
    const Operator& op = operator_at(place);
    if (trunk.is_narrow[place]) narrow = place;
    if (op.kind != "attention") continue;
    if (!call_of(graph, op).flag("causal")) {
      cannot_express("it trains decoders, but {} is not causal", in_quotes(op.name));
    }
    if (narrow <= (bounds.attentions.empty() ? 0 : bounds.attentions.back())) {
      cannot_express("its layers each take one activation, but no such layer begins before {}",
                     in_quotes(op.name));
    }
    bounds.attentions.push_back(place);
    bounds.begins.push_back(narrow);
  }
  if (bounds.attentions.empty()) {
    cannot_express("it trains decoders, but the graph has no attention");
  }
  // The last layer ends with the last addition to the residual stream.
  bounds.passed = shape_at(bounds.begins.back() - 1);
  int end = bounds.attentions.back() + 1;
  for (int place = end; place < count(trunk.operators); ++place) {
    if (operator_at(place).kind == "add" && shape_at(place) == bounds.passed) end = place + 1;
  }
  bounds.begins.push_back(end);
  return bounds;
}

struct Whereabouts {
  int stage = 0;
  Recompute recompute = Recompute::kNone;
};

// By operator.
std::vector<Whereabouts> whereabouts_in(const Plan& plan) {
  std::vector<Whereabouts> found(plan.graph.operators.size());
  for (int stage = 0; stage < count(plan.stages); ++stage) {
    for (const Block& block : plan.stages[stage].blocks) {
      for (const Instruction& instruction : block.instructions) {
        found[instruction.op] = {stage, block.recompute};
      }
    }
  }
  return found;
}

void check_belongs(const Operator& op, Whereabouts actual, Whereabouts whole,
                   const std::string& part) {
  if (actual.stage != whole.stage) {
    cannot_express("it cuts only between layers, but {} is in stage {} and {} in stage {}",
                   in_quotes(op.name), actual.stage, part, whole.stage);
  }
  const bool runs_again = actual.recompute == Recompute::kFull;
  if (runs_again != (whole.recompute == Recompute::kFull)) {
    cannot_express("it recomputes only whole layers, but {} is {}recomputed, unlike {}",
                   in_quotes(op.name), runs_again ? "" : "not ", part);
  }
}

}  // namespace

PlannedLayers planned_layers(const Plan& plan) {
  const Trunk trunk = trunk_of(plan.graph);
  const LayerBounds bounds = bounds_of_layers(plan.graph, trunk);
  const std::vector<Whereabouts> whereabouts = whereabouts_in(plan);
  const auto check = [&](int begin, int end, Whereabouts whole, const std::string& part) {
    for (int place = begin; place < end; ++place) {
      const OperatorId op = trunk.operators[place];
      check_belongs(plan.graph.operators[op], whereabouts[op], whole, part);
    }
  };
  PlannedLayers layers = {.in_stage = std::vector<int>(plan.stages.size()),
                          .width = bounds.passed.empty() ? 1 : bounds.passed.back()};
  layers.recompute.reserve(bounds.attentions.size());
  check(0, bounds.begins.front(), {}, "its embedding");
  for (int layer = 0; layer < count(bounds.attentions); ++layer) {
    const Whereabouts whole = whereabouts[trunk.operators[bounds.attentions[layer]]];
    check(bounds.begins[layer], bounds.begins[layer + 1], whole,
          fmt::format("the attention of layer {}", layer));
    ++layers.in_stage[whole.stage];
    layers.recompute.push_back(whole.recompute);
  }
  check(bounds.begins.back(), count(trunk.operators), {.stage = count(plan.stages) - 1},
        "its head");
  return layers;
}

}  // namespace shardplan
