// What the stages share: the best answer and the best bound.
#pragma once

#include <cstdint>
#include <functional>

#include "planner/solver/model.h"

namespace shardplan::solver {

// The least cost of a model lies in [lower_bound(), cost()], where kForbidden means no answer.
class Progress {
 public:
  // Is told whenever the answer or the bound improves; copies of the Progress tell it too.
  using Listener = std::function<void(const Progress&)>;

  Progress(const Model& model, double tolerated_gap, Listener listener = {});

  // Keeps the choices, and says so, if they are allowed, fit, and cost less than the best so far.
  bool offer(const Choices& choices);
  void raise_bound(Cost bound);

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
  Listener listener_;
  Choices choices_;
  Cost cost_ = kForbidden;
  Cost cutoff_ = kForbidden;
  Cost bound_ = 0;
};

}  // namespace shardplan::solver
