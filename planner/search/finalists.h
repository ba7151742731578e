// The plans that are still in the running.
#pragma once

#include <memory>
#include <optional>

#include "planner/plan/choices.h"
#include "planner/plan/setting.h"
#include "planner/plan/staging.h"
#include "planner/search/objective.h"

namespace shardplan {

// A searched plan replaces a classic one, which any framework runs, only if this much faster.
constexpr double kClassicMargin = 1.02;

// How the solver came to some layouts: enough to pose their problem again, and what it proved.
struct Derivation {
  bool classic_space = false;  // the space was built with classic tp alone
  Restriction restriction;
  Objective objective;
  Proof proof;
};

struct Finalist {
  std::shared_ptr<const Setting> setting;
  std::shared_ptr<const Choices> choices;
  Staging staging;
  Estimate estimate;
  Derivation derivation;  // of `choices`
};

// The best so far. Among equals the earlier stays.
struct Finalists {
  std::optional<Finalist> classic;   // the fastest classic layout that fits
  std::optional<Finalist> searched;  // the fastest other that fits
  std::optional<Finalist> leanest;   // among those that do not fit

  void offer_classic(Finalist finalist);
  void offer_searched(Finalist finalist);
  void merge(Finalists other);

  // Step times that a plan must be under to matter.
  double classic_to_beat() const;
  double searched_to_beat() const;

 private:
  void offer(std::optional<Finalist>& best, Finalist finalist);
};

}  // namespace shardplan
