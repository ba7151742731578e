// From a ledger and a staging to the time of a step and the memory of each pipeline position.
#pragma once

#include <span>
#include <vector>

#include "planner/plan/ledger.h"
#include "planner/plan/staging.h"

namespace shardplan {

// One micro-batch's forward and backward, with all that compute waits for.
double stage_seconds(const Ledger& ledger, std::span<const Stretch> stage);

// It reads only the stages at that position.
MemoryBreakdown peak_memory(const Setting& setting, const Ledger& ledger, const Staging& staging,
                            int position);

// By position. Each bubble lasts until the last backward of any position.
std::vector<TimeBreakdown> position_times(const Setting& setting, const Ledger& ledger,
                                          const Staging& staging);

// The sum of all but the hidden traffic.
double seconds_of(const TimeBreakdown& time);

// The time is that of the position which sets the step's length, and the memory the fullest one's.
Estimate estimate_of(const Setting& setting, const Ledger& ledger, const Staging& staging);

}  // namespace shardplan
