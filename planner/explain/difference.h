// How two plans differ, parameter by parameter and operator by operator.
#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "planner/plan/plan.h"

namespace shardplan {

enum class ChangeKind : uint8_t {
  kStage,  // of a block
  kRecompute,
  kStoredLayout,  // of a parameter
  kGradientLayout,
  kOptimizerLayout,
  kOutputLayout,  // of an operator
  kForwardCollectives,
  kBackwardCollectives,
};

// The same change to things whose names differ only in their numbers.
struct Change {
  ChangeKind kind = ChangeKind::kStage;
  std::string name;  // "layers.{8..15}.mlp", or "layers.*.mlp" if they are not one range
  int64_t count = 1;
  std::string first;
  std::string second;
  bool operator==(const Change&) const = default;
};

struct Difference {
  std::vector<Change> changes;  // blocks, parameters, then operators; each in the first's order
  int64_t only_in_first = 0;    // parameters and operators, which are not compared
  int64_t only_in_second = 0;
};

// Both must be valid. Things are matched by name and compared as text, so `tp,_` is the same
// layout on any mesh. A block of the first is compared with the one that has its first operator.
Difference difference_between(const Plan& first, const Plan& second,
                              const std::stop_token& stop = {});

}  // namespace shardplan
