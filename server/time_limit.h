#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/errors.h"

namespace shardplan {

using Instant = std::chrono::steady_clock::time_point;

// A request's time limit runs from its arrival.
inline Instant deadline_after(Instant arrival, double seconds) {
  constexpr double kLongest = 1e9;  // thirty years; a longer limit could overflow the clock
  if (std::isnan(seconds) || seconds < 0) {
    refuse("time_limit_seconds (--time-limit) must be 0 or more, not {}", seconds);
  }
  const std::chrono::duration<double> limit(std::min(seconds, kLongest));
  return arrival + std::chrono::duration_cast<Instant::duration>(limit);
}

}  // namespace shardplan
