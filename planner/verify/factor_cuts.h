// How a valid plan splits an operator, as the validator reads it from the layouts.
#pragma once

#include <vector>

#include "planner/plan/plan.h"

namespace shardplan {

// By factor of the operator's rule. Throws BadInput if the layouts do not suit the rule.
std::vector<Cuts> factor_cuts(const Plan& plan, const Block& block, const Instruction& instruction,
                              const Rule& rule);

}  // namespace shardplan
