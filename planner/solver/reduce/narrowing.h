// How one model becomes a smaller one, and how an answer finds its way back.
// The reductions only edit a Narrowing; narrow() is the one place that rewrites tables.
#pragma once

#include <span>
#include <vector>

#include "planner/solver/model.h"
#include "planner/solver/solve.h"

namespace shardplan::solver {

// Option i of a variable of the smaller model stands for option kept(v)[i] of each variable v that
// became it.
class Narrowing {
 public:
  // The target of a variable that has one option left, and so no place in the smaller model.
  static constexpr int kFixed = -1;

  // Keeps every variable, and every option that is not forbidden in itself.
  explicit Narrowing(const Model& model);

  std::span<const int> kept(int variable) const {
    const Fate& fate = fates_[variable];
    return {options_.data() + fate.first, static_cast<size_t>(fate.size)};
  }

  // Drops the options for which `unwanted(option)` holds; true if there were any.
  template <typename Unwanted>
  bool drop_if(int variable, const Unwanted& unwanted) {
    Fate& fate = fates_[variable];
    const auto first = options_.begin() + fate.first;
    const int before = fate.size;
    fate.size = static_cast<int>(std::remove_if(first, first + before, unwanted) - first);
    return fate.size < before;
  }

  // Merges `follower`, which takes partners[i] whenever `leader` takes its i-th kept option.
  // Neither may drop an option afterwards. Spans from kept() become invalid.
  void follow(int follower, int leader, std::span<const int> partners);

  // Numbers the smaller model's variables by their first members, which keeps the program's order.
  // Comes after all dropping and merging.
  void assign_targets(bool fix_single_options);
  int target(int variable) const { return fates_[variable].target; }
  int targets() const { return targets_; }

  // The larger model's choices, given the smaller one's.
  Choices widen(const Choices& choices) const;

 private:
  struct Fate {
    int first = 0;  // into options_
    int size = 0;
    int leader = 0;
    int target = kFixed;
  };

  std::vector<Fate> fates_;
  std::vector<int> options_;
  int targets_ = 0;
};

// The smaller model. No cost in it exceeds kForbidden, no link joins a variable to itself, and
// each load's least usage is zero, the rest having come off the rooms; an overfull room is -1.
// Every variable must have kept an option.
Model narrow(const Model& model, const Narrowing& narrowing, const Reductions& reductions);

}  // namespace shardplan::solver
