// Reads an instruction's layouts back into the cuts of its rule's factors.
#pragma once

#include <optional>
#include <vector>

#include "planner/verify/validator/inspection.h"

namespace shardplan {

// The cuts of each factor, if all operands agree on them and the rule allows them. If not, that is
// a fault. With heads = kv x group = 2 x 4, `x.y` on x=2,y=2 gives x to kv and y to group.
std::optional<std::vector<Cuts>> check_factor_cuts(Inspection& inspection, const Block& block,
                                                   const Instruction& instruction,
                                                   const Rule& rule);

}  // namespace shardplan
