#pragma once

#include <string>

#include "planner/search/finalists.h"
#include "planner/search/subject.h"

namespace shardplan {

// Says how much memory the leanest plan needs, what takes it, and what may help.
std::string explain_shortfall(const Subject& subject, const Finalist& leanest);

}  // namespace shardplan
