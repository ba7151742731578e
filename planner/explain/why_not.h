// What a plan's job would cost under other pins.
#pragma once

#include <optional>
#include <string>

#include "planner/search/search.h"

namespace shardplan {

struct WhyNot {
  std::optional<Plan> plan;  // as find_plan() gives it for `pins`
  std::string refusal;       // or else why it gives none
  Pins pins;
  Pins lifted;  // those of the plan's own that had to give way
};

// The asked pins replace those of the same name among the plan's `own`, and follow its layout pins.
// If that cannot work, its degrees give way, and then all but its target.
// Throws BadInput only for a pin that is malformed or names nothing.
WhyNot why_not(const Graph& graph, const Job& job, const Pins& own, const Pins& asked,
               const SearchOptions& options = {});

}  // namespace shardplan
