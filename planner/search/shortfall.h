#pragma once

#include <string>
#include <string_view>

#include "planner/search/finalists.h"
#include "planner/search/subject.h"

namespace shardplan {

// The last of the remedies, which sizing puts in its own terms.
constexpr std::string_view kMoreNodes = "more nodes (`shardplan size` finds the fewest that fit)";

// Says how much memory the leanest plan needs, what takes it, and what may help.
std::string explain_shortfall(const Subject& subject, const Finalist& leanest);

}  // namespace shardplan
