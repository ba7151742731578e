#pragma once

#include <string>

#include "planner/search/finalists.h"

namespace shardplan {

// Says how much memory the leanest plan needs, and what takes it.
std::string explain_shortfall(const Finalist& leanest);

}  // namespace shardplan
