// A plan's enums as people write them.
#pragma once

#include <array>
#include <string_view>

#include "planner/plan/plan.h"

namespace shardplan {

constexpr std::string_view word_for(StepKind kind) {
  constexpr std::array kWords = {"slice",      "mask",       "all-gather", "reduce-scatter",
                                 "all-reduce", "all-to-all", "permute"};
  return kWords.at(static_cast<size_t>(kind));
}

constexpr std::string_view word_for(Recompute recompute) {
  constexpr std::array kWords = {"none", "selective", "full"};
  return kWords.at(static_cast<size_t>(recompute));
}

}  // namespace shardplan
