// A plan's decisions, with those about one operator or parameter changed.
#pragma once

#include <optional>
#include <vector>

#include "planner/explain/decisions.h"
#include "planner/plan/pricer.h"
#include "planner/search/candidates.h"

namespace shardplan {

// Another strategy for the operator, or another storage for the parameter.
struct Variant {
  std::optional<Candidate> candidate;
  std::optional<Storage> storage;
  bool runnable = true;  // within the target's limits
};

// The same decisions, with the operator parted from its like readers so that it can change alone.
Decisions with_own_uses(Decisions decisions, OperatorId op, const std::stop_token& stop);

// Each of the search's candidates but the chosen. Operators and tensors are the folded graph's.
std::vector<Variant> strategy_variants(const Decisions& decisions, OperatorId op,
                                       const TargetLimits& limits, const std::stop_token& stop);

// If not, it makes no difference whether the parameter is dropped after forward.
bool backward_reads(Pricer& pricer, const Choices& choices, TensorId parameter);

// Each other storage for the layouts in which the parameter is used. If one operator alone reads
// it, also that one's strategies which use it in another layout.
std::vector<Variant> parameter_variants(const Decisions& decisions, TensorId parameter,
                                        const TargetLimits& limits, const std::stop_token& stop);

// Under another strategy, the inputs are delivered as it wants them, and the parameters that only
// this operator reads are stored to suit it, at their ZeRO stage.
Choices with_strategy(const Pricer& pricer, Choices choices, OperatorId op,
                      const OperatorLayouts& layouts, const TargetLimits& limits);

}  // namespace shardplan
