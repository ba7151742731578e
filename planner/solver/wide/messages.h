// Sequential tree-reweighted message passing (TRW-S; Kolmogorov, 2006) with a soft minimum.
//
// A message tells a variable what each of its options would cost the graph beyond one link. Passes
// go forward and back through the program, and each raises a bound on the cost. Plain minima stall
// short of the best bound; soft ones at a falling temperature reach it, and say how likely each
// option is.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "planner/solver/budget.h"
#include "planner/solver/wide/network.h"

namespace shardplan::solver {

class Messages {
 public:
  static constexpr int kFree = -1;

  // Starts from an earlier run's from_later(), or from nothing if that is empty.
  Messages(const Network& network, std::vector<float> from_later);

  // What each option costs in itself. The caller keeps these priced.
  std::span<float> costs(int variable) { return network_->vertices[variable].row_of(costs_); }

  // A pass forward and one back. First, each message moves on by `momentum` times its last change,
  // which cuts the rounds needed to about their square root. Returns an estimate of the bound, less
  // the model's fixed cost; it means nothing once a variable is fixed.
  double exchange(double temperature, double momentum, Budget& budget);

  // From now on the variable takes no turn, and its neighbours hear only of this option.
  void fix(int variable, int option);
  int fixed(int variable) const { return fixed_[variable]; }

  // In the program's order, each variable takes its best option given the earlier ones.
  Choices decode(Budget& budget) const;

  // Flat. How much worse each option is than its variable's best, by link, and how likely it is.
  const std::vector<float>& beliefs() const { return beliefs_; }
  const std::vector<float>& odds() const { return odds_; }
  const std::vector<float>& from_later() const { return inboxes_[kLater]; }

 private:
  double pass(Side toward, float temperature, Budget& budget);
  void weigh(float temperature);

  const Network* network_;
  std::vector<float> costs_;
  std::array<std::vector<float>, 2> inboxes_;  // by the side that they come from
  std::vector<float> last_from_later_;
  std::vector<float> beliefs_;
  std::vector<float> odds_;
  std::vector<float> scratch_;
  std::vector<int> fixed_;
  std::vector<int> free_;                      // may still list some that were just fixed
  std::vector<std::array<int, 2>> listeners_;  // by variable and side: its free neighbours
};

}  // namespace shardplan::solver
