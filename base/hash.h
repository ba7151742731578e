#pragma once

#include <cstdint>

namespace shardplan {

// Folds a value into a hash. The result is the same on every platform.
constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  hash = (hash + value + 1) * kGoldenRatio;
  return hash ^ (hash >> 29);
}

}  // namespace shardplan
