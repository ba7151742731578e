// Moves prices toward those at which the expected usage just fills each priced point.
#pragma once

#include <vector>

#include "planner/solver/wide/messages.h"
#include "planner/solver/wide/tariff.h"

namespace shardplan::solver {

struct PriceStep {
  double temperature = 0;  // at which the odds were taken
  double rate = 0;         // the share of a full step
  double gain = 1;
  double least_price = 0;  // prices below this move as if they were this high
};

// Lengthens steps while they agree in direction, and shortens them when they turn back.
class Gain {
 public:
  double value() const { return value_; }
  void observe(const std::vector<double>& from, const std::vector<double>& to);

 private:
  double value_ = 1;
  std::vector<double> last_change_;
};

std::vector<double> step_prices(const Network& network, const Messages& messages,
                                const Tariff& tariff, const PriceStep& step, Budget& budget);

}  // namespace shardplan::solver
