// The middle level of the search: where the chain of blocks is cut into stages.
#pragma once

#include <optional>

#include "planner/plan/estimating.h"
#include "planner/search/effort.h"

namespace shardplan {

// With the pinned recomputation, or else at each position the least that fits, or else all.
Staging fitted_staging(const Setting& setting, const Ledger& ledger, Staging staging,
                       std::optional<Recompute> pinned, Effort& effort);

// The cuts that make the slowest stage fastest, fitted likewise. Without virtual stages, each
// stage's time includes the recomputation that it needs; and if no cuts fit, there is no answer.
std::optional<Staging> balanced_staging(const Setting& setting, const Ledger& ledger, int stages,
                                        std::optional<Recompute> pinned, Effort& effort);

}  // namespace shardplan
