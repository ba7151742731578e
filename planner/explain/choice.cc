#include "planner/explain/choice.h"

#include <algorithm>
#include <set>

#include "planner/explain/variants.h"
#include "planner/plan/estimating.h"
#include "planner/plan/routing.h"

namespace shardplan {
namespace {

void append_collectives(std::vector<Step>& steps, const Route& route) {
  std::ranges::copy_if(route.steps, std::back_inserter(steps), is_collective, &Step::kind);
}

void add_routes_of(ChosenOperand& operand, const RoutedUse& use) {
  append_collectives(operand.forward, *use.forward);
  if (use.regather) append_collectives(operand.backward, *use.forward);
  if (use.backward != nullptr) append_collectives(operand.backward, *use.backward);
}

// The last repeat's outputs go on to later segments, and the others' to the next repeat.
void add_routes_to_readers(ChosenOperand& operand, Pricer& pricer, const Choices& choices,
                           TensorId output, bool from_last_repeat) {
  const Model& model = pricer.model();
  std::set<int> segments = {model.segment_of[model.producers[output]]};
  for (const UseSite& use : model.uses) {
    if (from_last_repeat && use.tensor == output) segments.insert(use.segment);
  }
  for (const int segment : segments) {
    const RoutedBlock block = route_block(pricer, choices, segment, !from_last_repeat);
    for (const RoutedUse& use : block.uses) {
      if (use.tensor == output) add_routes_of(operand, use);
    }
  }
}

// `id` is in the plan's graph, and `op` stands in for it.
Choice operator_choice(Pricer& pricer, const Choices& choices, const Graph& graph, OperatorId id,
                       OperatorId op) {
  const Model& model = pricer.model();
  const Operator& whole = graph.operators[id];
  const Segment& segment = model.folded.segments[model.segment_of[op]];
  const int repeat = (id - segment.origin) / (segment.end - segment.begin);
  const OperatorLayouts& layouts = choices.operators[op];
  Choice choice = {.exchanges = exchanges_for(model.rules[op], layouts.strategy),
                   .halos = pricer.halos(op, layouts.strategy),
                   .dispatch = pricer.dispatch(op, layouts.strategy)};
  const RoutedBlock block = route_block(pricer, choices, model.segment_of[op], repeat > 0);
  for (int input = 0; input < count(whole.inputs); ++input) {
    choice.inputs.push_back({whole.inputs[input], layouts.inputs[input].value});
    add_routes_of(choice.inputs.back(), block.uses[block.use_of[op - segment.begin][input]]);
  }
  for (int output = 0; output < count(whole.outputs); ++output) {
    choice.outputs.push_back({whole.outputs[output], layouts.outputs[output].value});
    add_routes_to_readers(choice.outputs.back(), pricer, choices,
                          model.graph().operators[op].outputs[output],
                          repeat + 1 == segment.repeats);
  }
  return choice;
}

ChosenStorage chosen_storage(Pricer& pricer, const Choices& choices, TensorId id,
                             TensorId stand_in) {
  const Storage& storage = choices.storage[stand_in];
  ChosenStorage chosen = {
      {.tensor = id,
       .stored = storage.placement.value,
       .gradient = storage.placement.gradient,
       .optimizer = storage.optimizer,
       .zero = storage.zero},
      storage.zero == 3 && !storage.regather && backward_reads(pricer, choices, stand_in)};
  append_collectives(chosen.parameter.sync, pricer.sync_route(stand_in, storage));
  append_collectives(chosen.parameter.update, pricer.update_route(stand_in, storage));
  return chosen;
}

}  // namespace

Choice choice_of(Pricer& pricer, const Graph& graph, const Decisions& decisions,
                 const Choices& choices, const Named& named) {
  Choice choice;
  if (named.op != kNoOperator) {
    const TensorId output = decisions.stand_ins[graph.operators[named.op].outputs[0]];
    choice = operator_choice(pricer, choices, graph, named.op, pricer.model().producers[output]);
  }
  for (const TensorId id :
       named.is_parameter ? std::vector{named.tensor} : graph.operators[named.op].inputs) {
    if (graph.tensors[id].kind != TensorKind::kParameter) continue;
    choice.parameters.push_back(chosen_storage(pricer, choices, id, decisions.stand_ins[id]));
  }
  choice.estimate = estimate_of(pricer.setting(), ledger_of(pricer, choices), decisions.staging);
  return choice;
}

}  // namespace shardplan
