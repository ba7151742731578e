// One set of choices as local search changes it, with its cost and its memory at the watched
// points. It may be overfull. Its sums are doubles, and only steer: Progress checks an answer
// exactly.
#pragma once

#include <span>
#include <vector>

#include "planner/solver/budget.h"
#include "planner/solver/progress.h"
#include "planner/solver/wide/tariff.h"

namespace shardplan::solver {

struct Change {
  int variable = 0;
  int option = 0;
};

// So many more bytes at each of the watched points [begin, end).
struct Shift {
  int begin = 0;
  int end = 0;
  double bytes = 0;
};

// What some changes would do.
struct Effect {
  double cost = 0;
  std::vector<Shift> shifts;  // apart, in order, and none of zero
  int64_t time = -1;          // the walk's, when this was worked out
};

class Walk {
 public:
  // `network` and `budget` must outlive this.
  Walk(const Network& network, Choices choices, Budget& budget);

  const Network& network() const { return *network_; }
  Budget& budget() const { return *budget_; }
  const Choices& choices() const { return choices_; }
  double cost() const { return cost_; }
  std::span<const double> excess() const { return excess_; }
  bool overfull() const;

  const Tariff& tariff() const { return tariff_; }
  // The prices, each raised a little so that no watched point is free.
  const std::vector<double>& weights() const { return weights_; }
  // The cost, plus the excess at its price.
  double priced_cost() const;

  void move_to(const Choices& choices);
  // Takes these prices, and goes on watching the points that it did.
  void adopt_prices(const Tariff& tariff, double stake);

  // Brings `effect` up to date for these changes. That is nearly free if nothing has changed at or
  // beside their variables since it was last worked out for them.
  void foresee(std::span<const Change> changes, Effect& effect);
  // `effect` must be up to date.
  void make(std::span<const Change> changes, const Effect& effect);

  // Offers the choices if they fit at every point, and says whether they do. Points found overfull
  // are watched from then on.
  bool submit(Progress& progress);

 private:
  void work_out(std::span<const Change> changes, Effect& effect);
  void set_choice(int variable, int option);
  void measure_cost();
  void measure_memory();
  void watch(Tariff tariff);

  const Network* network_;
  Budget* budget_;
  Choices choices_;
  double cost_ = 0;
  Tariff tariff_;
  double stake_ = 1;
  std::vector<double> weights_;
  std::vector<double> excess_;

  // A clock that ticks at each change, for telling which effects still hold.
  int64_t time_ = 0;
  int64_t watched_at_ = 0;
  std::vector<int64_t> disturbed_at_;  // by variable: when it or a neighbour last changed

  // While an effect is worked out:
  std::vector<Change> way_back_;
  std::vector<double> usage_steps_;  // from each point to the next; zero otherwise
};

}  // namespace shardplan::solver
