// Fitting one operator's candidates to a target.
#pragma once

#include <vector>

#include "planner/search/candidates.h"

namespace shardplan {

// Throws BadInput if none is left.
void keep_runnable(std::vector<Candidate>& candidates, const Setting& setting, OperatorId op,
                   const TargetLimits& limits);

// Throws BadInput if one of them splits a layer's weight unevenly. Only a vocabulary, which lies
// outside the layers, can be padded.
void check_weights_divide(const std::vector<Candidate>& candidates, const Setting& setting,
                          OperatorId op, const TargetLimits& limits);

// Where all uses of a weight must agree, its readers may have no classic split in common.
void let_tied_weights_stay_whole(std::vector<Candidate>& candidates, const Model& model,
                                 OperatorId op);

}  // namespace shardplan
