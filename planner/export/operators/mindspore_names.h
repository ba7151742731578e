// The adapter's dictionary: MindSpore's operators and attributes in our words.
#pragma once

#include <optional>

#include "planner/export/operators/mindspore.h"

namespace shardplan {

struct Translation {
  Operator op;
  // If set, the rule is that of input 0 alone. The other inputs, a bias or a scale, lie along its
  // dimensions from this one on.
  std::optional<int> companions_from;
};

// `call` has the name that was asked for as its kind. One of our own kinds is left as it is.
Translation translate(const Call& call);

}  // namespace shardplan
