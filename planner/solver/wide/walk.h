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

// What an attempt would do.
struct Effect {
  double cost = 0;
  int begin = 0;
  std::span<const double> usage;  // its change at the points from `begin` on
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

  void move_to(Choices choices);
  // Takes these prices, and goes on watching the points that it did.
  void adopt_prices(const Tariff& tariff, double stake);

  // Makes the changes. keep() or undo() must follow.
  Effect attempt(std::span<const Change> changes);
  std::span<const Change> way_back() const { return way_back_; }
  void keep();
  void undo();

  // Offers the choices if they fit at every point, and says whether they do. Points found overfull
  // are watched from then on.
  bool submit(Progress& progress);

 private:
  void change(int variable, int option);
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

  // Of the attempt.
  std::vector<Change> way_back_;
  double cost_change_ = 0;
  std::vector<double> usage_change_;  // zero outside [begin_, end_)
  int begin_ = 0;
  int end_ = 0;
};

}  // namespace shardplan::solver
