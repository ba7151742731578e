#pragma once

#include <string>
#include <vector>

#include "planner/search/finalists.h"
#include "planner/search/subject.h"

namespace shardplan {

// A warning for each way in which the finalist gives less than the request asked for.
std::vector<std::string> fallbacks_taken(const Subject& subject, const Finalist& finalist,
                                         const Degrees& degrees);

}  // namespace shardplan
