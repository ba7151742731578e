#include "planner/solver/wide/cooling.h"

#include <algorithm>
#include <cmath>

namespace shardplan::solver {
namespace {

// Prices are held for the last part of a cooling, so that the messages can catch up with them.
constexpr double kPricedShare = 0.9;
// The last part, over which the odds are averaged.
constexpr double kAveragedShare = 0.4;

// Momentum builds up over about this many steps, as in Nesterov's method.
constexpr double kMomentumDelay = 3;

// A falling estimate means that prices have outrun the messages. Their rate is then cut, and
// regained slowly.
constexpr double kTrustCut = 0.5;
constexpr double kTrustRegained = 1.1;

// A review of the points costs about a step. Coolings that start from nothing need one after each
// of their first steps. Idle points are forgotten seldom, or they would come and go.
constexpr int kStepsBetweenReviews = 4;
constexpr int kStepsBetweenForgetting = 16;
constexpr int kFirstReviewedSteps = 8;

}  // namespace

Cooled cool(Relaxer& relaxer, const Cooling& cooling, Cost cutoff, Budget& budget) {
  const Network& network = relaxer.network();
  const auto enough = static_cast<double>(std::min(cutoff, network.ceiling + 1));
  const bool is_cold_start = relaxer.tariff().points() == 0;
  const auto weight_of_odds = static_cast<float>(1 / (kAveragedShare * cooling.steps));
  Cooled cooled{.odds = std::vector<float>(network.costs.size())};
  double last_estimate = -HUGE_VAL;
  double trust = 1;
  for (int step = 0; step < cooling.steps && !budget.spent(); ++step) {
    const double done = static_cast<double>(step) / cooling.steps;
    const Pace pace{.temperature = cooling.temperature.at(done),
                    .price_rate = done < kPricedShare ? trust * cooling.price_rate.at(done) : 0,
                    .momentum = std::min(cooling.momentum, step / (step + kMomentumDelay))};
    const double estimate = relaxer.step(pace, budget);
    trust = estimate < last_estimate ? trust * kTrustCut : std::min(trust * kTrustRegained, 1.0);
    last_estimate = estimate;
    if (estimate >= enough) {
      cooled.bound = std::max(cooled.bound, relaxer.prove(budget));
      if (cooled.bound >= cutoff) return cooled;
    }
    relaxer.raise_stake(std::min(estimate, enough));

    if (pace.price_rate > 0 &&
        (step % kStepsBetweenReviews == 0 || (is_cold_start && step < kFirstReviewedSteps))) {
      const bool forgets = step > 0 && step % kStepsBetweenForgetting == 0;
      relaxer.review_points(forgets ? Relaxer::kForgetIdle : Relaxer::kKeepIdle, budget);
    }
    if (done < 1 - kAveragedShare) continue;
    const std::vector<float>& odds = relaxer.messages().odds();
    for (size_t at = 0; at < odds.size(); ++at) cooled.odds[at] += weight_of_odds * odds[at];
  }
  cooled.bound = std::max(cooled.bound, relaxer.prove(budget));
  return cooled;
}

}  // namespace shardplan::solver
