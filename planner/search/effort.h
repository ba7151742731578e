// Work is counted, and never timed, so that a search ends at the same place on every machine.
#pragma once

#include <cstdint>
#include <stop_token>
#include <utility>

#include "base/errors.h"

namespace shardplan {

// In the solver's unit, which takes about a nanosecond.
constexpr int64_t kMaxSearchWork = 20'000'000'000;

// What is left of a graph after folding. A table of costs takes some kilobytes for each.
constexpr int kMaxUnfoldedOperators = 150'000;

// The work that one thread spends on one piece of a search.
class Effort {
 public:
  explicit Effort(std::stop_token stop = {}, int64_t allowance = kMaxSearchWork)
      : stop_(std::move(stop)), allowance_(allowance) {}

  // Throws Cancelled once a stop is requested.
  void spend(int64_t work) {
    spent_ += work;
    throw_if_stopped(stop_);
  }

  // Asked before a step that can be left out: whether the allowance is spent.
  bool gives_up() { return gave_up_ = spent_ >= allowance_; }

  bool gave_up() const { return gave_up_; }
  int64_t spent() const { return spent_; }
  const std::stop_token& stop() const { return stop_; }

 private:
  std::stop_token stop_;
  int64_t allowance_;
  int64_t spent_ = 0;
  bool gave_up_ = false;
};

}  // namespace shardplan
