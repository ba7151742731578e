// How many of a pipeline position's blocks recompute.
#pragma once

#include "planner/plan/estimating.h"

namespace shardplan {

// Has as few recompute as fit in memory, where that frees most for its time. If all are not enough
// it has all do so, and returns false. Only the stages at that position are read and changed.
bool recompute_to_fit(const Setting& setting, const Ledger& ledger, Staging& staging, int position);

// Recomputes the first n layers of every stage fully and no others, with the least n that fits, or
// else all.
void recompute_leading_to_fit(const Setting& setting, const Ledger& ledger, Staging& staging);

}  // namespace shardplan
