// How a search spends its work. Two kinds of model call for different ways.
#pragma once

#include "planner/solver/wide/network.h"
#include "planner/solver/wide/random.h"

namespace shardplan::solver {

// Temperatures and lags are in gaps: the best answer's cost less the bound.
struct Temperament {
  double branching_share = 0;  // of the work, before the rest is shared out
  Range annealing_temperature;
  double most_accepted_lag = 0;  // an annealed walk that is no worse than this may become home
  double most_dive_lag = 0;      // a dive whose priced cost is worse than this is not made to fit
};

// In a small core single variables hold much of the memory. Its gap is then real, and good answers
// lie far apart: it needs branching and much heat.
constexpr Temperament kForLumpyModels{.branching_share = 0.7,
                                      .annealing_temperature = {1e-3, 1},
                                      .most_accepted_lag = 0.03,
                                      .most_dive_lag = 0.5};

// In a large one the gap is the sum of many small ones, which no affordable tree closes.
constexpr Temperament kForFineModels{.branching_share = 0,
                                     .annealing_temperature = {1e-5, 0.03},
                                     .most_accepted_lag = 0.0015,
                                     .most_dive_lag = 0.1};

inline const Temperament& temperament_for(const Network& network) {
  constexpr int kMostLumpyVariables = 1000;
  return network.variables() <= kMostLumpyVariables ? kForLumpyModels : kForFineModels;
}

}  // namespace shardplan::solver
