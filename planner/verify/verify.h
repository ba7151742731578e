// Proves a plan: the validator at full size, then the simulator at a size that takes seconds.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "planner/verify/simulate.h"

namespace shardplan {

struct Verification {
  std::vector<std::string> faults;       // empty if the plan is right
  std::optional<Simulation> simulation;  // nothing if the validator found faults, or it cannot run
  std::vector<std::string> notes;        // what was simulated and how it was shrunk, or why not
};

Verification verify(const Plan& plan, uint64_t seed, const std::stop_token& stop = {});

}  // namespace shardplan
