// One operator's layouts and collectives under given choices, and what the whole plan then costs.
#pragma once

#include <optional>
#include <vector>

#include "planner/explain/decisions.h"
#include "planner/explain/naming.h"
#include "planner/plan/pricer.h"

namespace shardplan {

// Tensors are those of the plan's graph, and steps are only the collectives.
struct ChosenOperand {
  TensorId tensor = 0;
  Layout layout;
  std::vector<Step> forward;   // to the operator, or from it to its readers
  std::vector<Step> backward;  // the gradient's, after any that gather the value again
};

struct ChosenStorage {
  StoredParameter parameter;
  bool stays_gathered = false;  // under ZeRO 3, from forward to backward
};

struct Choice {
  std::vector<ChosenOperand> inputs;
  std::vector<ChosenOperand> outputs;
  std::vector<Exchange> exchanges;
  std::vector<HaloExchange> halos;
  std::optional<Dispatch> dispatch;
  std::vector<ChosenStorage> parameters;  // the named one, or else the operator's
  Estimate estimate;
};

// The pricer's setting and the staging are those of `decisions`; the choices may be others.
Choice choice_of(Pricer& pricer, const Graph& graph, const Decisions& decisions,
                 const Choices& choices, const Named& named);

}  // namespace shardplan
