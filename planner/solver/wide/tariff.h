// Of thousands of points in time, a few dozen ever bind. The search watches only those that it has
// seen overfull, and prices memory there; answers are still checked at every point.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "planner/solver/budget.h"
#include "planner/solver/wide/network.h"

namespace shardplan::solver {

// The model's memory at some of its points.
struct Watchlist {
  std::vector<int> points;  // of the model, rising
  std::vector<int64_t> rooms;
  Lists<Load> loads;         // by variable, over these points; those with equal spans are added up
  std::vector<int> holders;  // the variables that have any
  std::vector<int64_t> usages;  // what the loads point into
};

struct Tariff {
  std::shared_ptr<const Watchlist> watched;
  std::vector<double> prices;  // of a byte, by watched point

  int points() const { return count(prices); }
  // Never zero. Some point must be watched.
  double largest_room() const { return static_cast<double>(std::ranges::max(watched->rooms)) + 1; }
  std::span<const Load> loads(int variable) const { return watched->loads[variable]; }
};

// It watches nothing.
Tariff empty_tariff(const Network& network);

// Prices stay with their points, and new points are free.
Tariff rewatch(const Network& network, const Tariff& tariff, std::vector<int> points,
               Budget& budget);

// The points worth watching next, given the excess at each of the model's: in each stretch between
// watched points the fullest, if it is overfull and fuller than both ends. The worst come first.
std::vector<int> overlooked_points(const Tariff& tariff, std::span<const double> excess);

inline double total_of(std::span<const double> prices) {
  return std::accumulate(prices.begin(), prices.end(), 0.0);
}

// Lets a load be priced in one step.
class PriceSums {
 public:
  explicit PriceSums(std::span<const double> prices);

  double of(const Load& load) const { return before_[load.end] - before_[load.begin]; }
  double total() const { return before_.back(); }

 private:
  std::vector<double> before_;
};

// What an option pays for its memory.
inline double charge_for(int option, std::span<const Load> loads, const PriceSums& sums) {
  double charge = 0;
  for (const Load& load : loads) charge += sums.of(load) * static_cast<double>(load.usages[option]);
  return charge;
}

// Turns the changes in usage from each point to the next, and one past the last, into how far
// usage exceeds each room.
std::vector<double> excess_after(std::vector<double> changes, std::span<const int64_t> rooms);

}  // namespace shardplan::solver
