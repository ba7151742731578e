// The middle level of the search: along the chain of blocks, how many repeats recompute.
#pragma once

#include <optional>

#include "planner/plan/ledger.h"

namespace shardplan {

// The same for every block that may be recomputed.
Recomputation uniform_recomputation(const Model& model, Recompute recompute);

// As little as fits in memory, taken where it frees most for its time. Nothing if all is not
// enough.
std::optional<Recomputation> least_recomputation(const Setting& setting, const Ledger& ledger);

}  // namespace shardplan
