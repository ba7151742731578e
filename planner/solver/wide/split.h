// Chooses where a branch divides.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "planner/solver/wide/root.h"

namespace shardplan::solver {

struct Split {
  int variable = 0;
  std::array<std::vector<int>, 2> sides;  // its options that are not banned; neither is empty
};

// The bulky options from the lean ones, of the variable whose charge for memory is most in doubt.
// If that doubt is small beside the `gap`: the likeliest option from the rest, of the weightiest
// undecided variable. Nothing if every variable is down to one option. `odds` is flat.
std::optional<Split> choose_split(const Relaxer& relaxer, std::span<const float> odds,
                                  const Root& root, Cost gap);

}  // namespace shardplan::solver
