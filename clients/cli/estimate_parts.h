// The parts that a step's time and its peak memory add up from, as reports name them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "shardplan/v1/plan.pb.h"

namespace shardplan::cli {

// Of the step or of the peak memory. Smaller parts get no line.
constexpr double kLeastShare = 0.0005;

template <typename Amount>
struct EstimatePart {
  std::string_view label;
  Amount amount;
};

inline auto parts_of(const v1::TimeBreakdown& time) {
  return std::to_array<EstimatePart<double>>({{"compute", time.compute()},
                                              {"recompute", time.recompute()},
                                              {"activation traffic", time.activation_traffic()},
                                              {"parameter traffic", time.parameter_traffic()},
                                              {"pipeline bubble", time.bubble()},
                                              {"optimizer", time.optimizer()}});
}

inline auto parts_of(const v1::MemoryBreakdown& memory) {
  return std::to_array<EstimatePart<int64_t>>({{"weights", memory.weights()},
                                               {"gradients", memory.gradients()},
                                               {"optimizer state", memory.optimizer_state()},
                                               {"activations", memory.activations()},
                                               {"gathered weights", memory.gathered_weights()},
                                               {"logits", memory.logits()},
                                               {"workspace", memory.workspace()}});
}

}  // namespace shardplan::cli
