// The work and the time that are left.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stop_token>

#include "planner/solver/solve.h"

namespace shardplan::solver {

class Budget {
 public:
  explicit Budget(const Options& options)
      : limit_(options.work_budget), deadline_(options.deadline), stop_(options.stop) {}

  // Throws Cancelled once the caller has left.
  void spend(int64_t work) {
    used_ += work;
    if (used_ >= next_look_) look_up();
  }

  int64_t used() const { return used_; }
  int64_t left() const { return out_of_time_ ? 0 : limit_ - used_; }
  bool spent() const { return left() <= 0; }
  bool out_of_time() const { return out_of_time_; }

  // A budget of at most `work` for one stage or thread, to be charged here when that is done.
  Budget part(int64_t work) const;
  void charge(const Budget& part);

 private:
  void look_up();

  int64_t limit_;
  int64_t used_ = 0;
  int64_t next_look_ = 0;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  bool out_of_time_ = false;
  std::stop_token stop_;
};

}  // namespace shardplan::solver
