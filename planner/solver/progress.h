// What the stages share: the work left, the best answer, and the best bound.
#pragma once

#include <cstdint>
#include <stop_token>

#include "base/errors.h"
#include "planner/solver/model.h"
#include "planner/solver/solve.h"

namespace shardplan::solver {

class Budget {
 public:
  explicit Budget(const Options& options) : left_(options.work_budget), stop_(options.stop) {}

  // Throws Cancelled once the caller has left.
  void spend(int64_t work) {
    throw_if_stopped(stop_);
    left_ -= work;
  }
  int64_t left() const { return left_; }
  bool spent() const { return left_ <= 0; }

 private:
  int64_t left_;
  std::stop_token stop_;
};

// The least cost of a model lies in [lower_bound(), cost()], where kForbidden means no answer.
class Progress {
 public:
  Progress(const Model& model, double tolerated_gap);

  // Keeps the choices if they are allowed, fit, and cost less than the best so far.
  void offer(const Choices& choices);
  void raise_bound(Cost bound) { bound_ = std::max(bound_, bound); }

  bool has_answer() const { return cost_ < kForbidden; }
  const Choices& choices() const { return choices_; }
  Cost cost() const { return cost_; }
  Cost lower_bound() const { return std::min(bound_, cost_); }

  // Only an answer that costs less than this would beat the best by more than the tolerated gap.
  Cost cutoff() const { return cutoff_; }
  bool settled() const { return bound_ >= cutoff_; }

 private:
  const Model* model_;
  int64_t gap_;  // in fixed point
  Choices choices_;
  Cost cost_ = kForbidden;
  Cost cutoff_ = kForbidden;
  Cost bound_ = 0;
};

}  // namespace shardplan::solver
