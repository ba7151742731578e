// Turns a setting's layouts into finalists, by choosing their stages and their recomputation.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "planner/plan/ledger.h"
#include "planner/search/effort.h"
#include "planner/search/finalists.h"
#include "planner/search/subject.h"

namespace shardplan {

struct PricedLayouts {
  std::shared_ptr<const Choices> choices;
  Ledger ledger;
  Derivation derivation;
};

class Stager {
 public:
  Stager(const Subject& subject, std::shared_ptr<const Setting> setting, Effort& effort);

  // With equal layers, in the fewest stages that the pins allow.
  Finalist even(const PricedLayouts& layouts, Recompute recompute) const;
  Finalist random(const PricedLayouts& layouts, Recompute recompute, uint64_t seed) const;

  // As classic layouts: equal layers and uniform recomputation, with any number of virtual stages.
  void offer_even(Finalists& finalists, const PricedLayouts& layouts) const;

  // With any cuts, and the least recomputation. Returns the best step that fits, if any does.
  std::optional<double> offer_fitted(Finalists& finalists, const PricedLayouts& layouts) const;

 private:
  std::optional<double> offer_fitted(Finalists& finalists, const PricedLayouts& layouts,
                                     std::optional<Recompute> alike) const;
  bool gives_up_after(int virtual_stages) const;
  Finalist finalist_of(const PricedLayouts& layouts, Staging staging) const;
  Staging even_cuts(int virtual_stages, Recompute recompute) const;

  std::shared_ptr<const Setting> setting_;
  std::vector<Recompute> modes_;  // the leanest last
  RecomputedLayers recomputed_layers_;
  std::vector<int> virtual_stages_;
  Effort& effort_;
};

// The lesser of the step times that there are.
std::optional<double> faster(std::optional<double> a, std::optional<double> b);

}  // namespace shardplan
