// Asks the solver for the best point of a space, under some restriction and some weighing of costs.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "planner/search/effort.h"
#include "planner/search/space.h"
#include "planner/solver/problem.h"

namespace shardplan {

struct Restriction {
  bool classic_tp = false;
  std::optional<bool> sequence_parallel;  // under classic tp; nothing allows both
  std::optional<int> zero;       // a parameter that lacks this stage takes the nearest below
  bool classic_storage = false;  // and no activation is gathered again
};

struct Objective {
  double time_weight = 1;
  double background_weight = 1;            // how much of the traffic that compute can hide counts
  double byte_price = 0;                   // in seconds
  Recompute recompute = Recompute::kNone;  // of every block that may be recomputed
  int64_t divided_by = 1;  // as if each micro-batch were so many smaller ones; it errs low
  double in_flight = 1;    // micro-batches whose activations a layer holds
  std::optional<int64_t> usage_limit;
  std::optional<uint64_t> seed;  // replaces all costs with random ones
};

struct Optimum {
  std::vector<int> picks;    // one option for each node
  double least_seconds = 0;  // no point of the restricted space has a lower objective
  int64_t usage = 0;
  Proof proof;
};

// Nothing if the restriction or the limit leaves no point.
std::optional<Optimum> optimize(const Space& space, const Restriction& restriction,
                                const Objective& objective, Effort& effort);

// What optimize() gives the solver.
solver::Problem problem_of(const Space& space, const Restriction& restriction,
                           const Objective& objective);

// No point of the restricted space holds less.
int64_t least_usage(const Space& space, const Restriction& restriction, const Objective& objective);

// The seconds for which full recomputation frees a byte at this point; 0 if it frees none.
double recomputation_price(const Space& space, const std::vector<int>& picks, int64_t divided_by);

}  // namespace shardplan
