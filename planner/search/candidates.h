// The strategies that the search weighs for each operator.
//
// Roles keep them few. The dp axes split the batch wherever there is one, ep the experts too, and
// cp the sequence or attention's heads. The tp axes go together to any one factor, or to none, and
// a second tp axis may move on to the next part of the same dimension. They split the batch only in
// an operator without a sequence; where there is one, that would be a mesh with more dp under
// another name. Which factor is the solver's choice: nothing here knows what a transformer is.
#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "planner/plan/setting.h"
#include "planner/plan/strategy.h"
#include "planner/search/layout_pins.h"
#include "planner/search/target_limits.h"

namespace shardplan {

// One part of one factor. The first part stands for the factor cut into contiguous runs.
struct FactorPart {
  FactorId factor = 0;
  int part = 0;
  bool operator==(const FactorPart&) const = default;
};

struct Candidate {
  OperatorLayouts layouts;
  std::vector<FactorPart> targets;  // of the tp axes, as far as they have any
  bool classic_plain = false;       // classic tp allows it without sequence parallelism
  bool classic_sequence = false;    // and with
};

struct Candidates {
  std::vector<std::vector<Candidate>> by_operator;  // none is empty
  std::optional<std::string> why_not_classic;
};

// Throws BadInput if an operator cannot give its output the pinned layout, or if tp must be classic
// and cannot be.
Candidates candidates_for(const Setting& setting, const PinnedLayouts& pinned, bool classic_tp,
                          const TargetLimits& limits = {}, const std::stop_token& stop = {});

}  // namespace shardplan
