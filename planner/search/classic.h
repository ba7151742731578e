// Classic tensor parallelism, as a filter on candidates that holds on any graph.
//
// tp splits a weight factor of each matmul, the rows of each table and attention's heads. Elsewhere
// it follows those splits, or splits the sequence under sequence parallelism, and nothing without.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/search/candidates.h"

namespace shardplan {

// Sets the candidates' classic flags. Returns the reason if tp cannot be used classically here.
std::optional<std::string> mark_classic(std::vector<Candidate>& candidates, const Setting& setting,
                                        OperatorId op);

}  // namespace shardplan
