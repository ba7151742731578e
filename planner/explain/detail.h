// One operator or parameter of a plan, with the alternatives that lost.
#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "planner/explain/choice.h"

namespace shardplan {

// Why an alternative is not the plan: the first of these that holds.
enum class Standing : uint8_t {
  kUnsupported,  // by the target or the runtime
  kPinnedOut,
  kOverLimit,  // and it takes more memory than the plan
  kSlower,
  kAsFast,
  kNotClassic,  // it is faster, but by less than kClassicMargin
  kFaster,
};

struct Alternative {
  Choice choice;
  Standing standing = Standing::kSlower;
  std::string barred_by;         // a target, a runtime, or a pin as in "--zero 3"
  std::optional<LayoutPin> pin;  // for its output or stored layout, if that is not the plan's
};

struct Detail {
  Named named;
  int repeats = 1;
  std::string rule;                       // of the named operator, if there is one
  std::vector<OperatorId> other_readers;  // of a parameter
  std::vector<int> positions;             // along the pipeline, that store a parameter; rising
  Choice chosen;
  std::vector<Alternative> alternatives;  // the fastest first
  int unlisted = 0;
};

// `pins` are those that the plan was made with. Throws BadInput, with near names, for a wrong name.
Detail detail_of(const Plan& plan, const Decisions& decisions, const Pins& pins,
                 const std::string& name, const std::stop_token& stop = {});

}  // namespace shardplan
