// What the user has decided. The search chooses the rest.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/plan/plan.h"
#include "planner/plan/target.h"

namespace shardplan {

// Fixes the stored layout of the parameters, or the output layout of the operators, whose names
// match. The layout may name axes or whole roles.
struct LayoutPin {
  std::string glob;
  std::string layout;
};

struct Pins {
  std::optional<int64_t> dp;
  std::optional<int64_t> tp;  // also holds the axis to weights and heads, as Megatron uses it
  std::optional<int64_t> cp;  // splits the sequence
  std::optional<int64_t> ep;
  std::optional<int64_t> pp;
  std::optional<int64_t> virtual_stages;
  std::optional<int64_t> micro_batch;
  std::optional<int64_t> shard_degree;
  std::optional<int> zero;
  std::optional<bool> sequence_parallel;
  std::optional<Recompute> recompute;
  std::vector<LayoutPin> layouts;    // where several match, the last wins
  std::optional<bool> tp_outermost;  // dp gets the nearest devices
  std::optional<Target> target;      // only what it can run
  bool zero_is_implied = false;      // by other input, so a layout pin departs from it unremarked
};

// Throws BadInput, naming the pin, if one is out of range or they cannot hold together.
void check_pins(const Pins& pins, const Job& job);

}  // namespace shardplan
