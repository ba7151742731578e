// What a search for offsets may spend.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <utility>

#include "base/errors.h"

namespace shardplan::buffers {

// Work is counted in steps of roughly a nanosecond, and is the same on every machine.
class Effort {
 public:
  using Deadline = std::optional<std::chrono::steady_clock::time_point>;

  Effort(int64_t budget, Deadline deadline, std::stop_token stop)
      : budget_(budget), deadline_(deadline), stop_(std::move(stop)) {}

  // Throws Cancelled once the caller has left.
  void spend(int64_t work) {
    constexpr int64_t kWorkBetweenLooks = 200'000;
    spent_ += work;
    if (spent_ < next_look_) return;
    next_look_ = spent_ + kWorkBetweenLooks;
    throw_if_stopped(stop_);
    is_late_ = deadline_ && std::chrono::steady_clock::now() >= *deadline_;
  }

  int64_t spent() const { return spent_; }
  bool was_cut_short() const { return was_cut_short_; }

  // Whoever is told so stops.
  bool is_over() {
    was_cut_short_ = was_cut_short_ || is_late_;
    return is_late_ || spent_ >= budget_;
  }

 private:
  int64_t budget_;
  Deadline deadline_;
  std::stop_token stop_;
  int64_t spent_ = 0;
  int64_t next_look_ = 0;
  bool is_late_ = false;
  bool was_cut_short_ = false;
};

}  // namespace shardplan::buffers
