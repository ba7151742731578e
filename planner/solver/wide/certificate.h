// Turns prices and messages, found in floating point, into a bound proven in integers.
#pragma once

#include <cstdint>
#include <span>

#include "planner/solver/wide/tariff.h"

namespace shardplan::solver {

// No choices that fit, and avoid the `banned` options (flat), cost less. That holds for any prices
// and messages; good ones only make the bound higher.
Cost certify(const Network& network, const Tariff& tariff, std::span<const float> from_later,
             std::span<const uint8_t> banned, Budget& budget);

}  // namespace shardplan::solver
