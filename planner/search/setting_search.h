// The inner level of the search: within one setting, the few layouts worth ranking on the timeline.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "planner/search/objective.h"
#include "planner/search/stager.h"

namespace shardplan {

// One setting's space, and the questions that the search asks of it.
// Construction throws BadInput if the pins cannot hold in the setting. Once the effort, which must
// outlive it, is spent, the offers leave out all but their first layouts.
class SettingSearch {
 public:
  SettingSearch(const Subject& subject, Setting setting, Effort& effort);

  // For a rank that had every block, with no traffic of parameters and no limit on memory.
  double least_seconds_per_sample() const;

  // No plan that fits is faster, its bubble aside, with each micro-batch divided into so many;
  // nothing if none can fit. One space so bounds every smaller micro-batch on its mesh.
  std::optional<double> bound(int64_t divided_by) const;

  // Returns the best step that these layouts give with any stages and recomputation, if one fits.
  std::optional<double> offer_classics(Finalists& finalists);
  void offer_leanest(Finalists& finalists);
  void offer_searched(Finalists& finalists);

  Finalist classic(bool sequence_parallel, int zero, Recompute recompute);
  Finalist sample(uint64_t seed);

 private:
  struct Layouts : PricedLayouts {
    Optimum optimum;
  };

  Layouts layouts_of(Choices choices, Optimum optimum, const Restriction& restriction,
                     Objective objective);
  std::optional<Layouts> solve(const Restriction& restriction, const Objective& objective);
  std::optional<Layouts> classic_layouts(bool sequence_parallel, int zero);
  Recompute leanest_recompute() const;
  // The pins; once for each ZeRO stage, if the target has one stage for all. The leanest is last.
  std::vector<Restriction> free_restrictions() const;
  // The solver knows no stages. It sees all pipeline positions as one device, with their memory.
  int64_t pooled(int64_t bytes) const;
  int64_t pooled_limit() const { return pooled(memory_limit(setting_->job)); }
  int64_t peak_under(const Layouts& layouts, Recompute recompute) const;
  void offer_within_limit(Finalists& finalists, const Restriction& restriction, Objective objective,
                          const Layouts& fastest);
  void offer_for_weight(Finalists& finalists, const Restriction& restriction,
                        double background_weight);

  const Subject& subject_;
  std::shared_ptr<const Setting> setting_;
  Pricer pricer_;
  Space space_;
  Restriction pinned_;
  Stager stager_;
  Effort& effort_;
};

// The problem that a finalist's proof is about.
solver::Problem problem_behind(const Subject& subject, const Finalist& finalist,
                               const std::stop_token& stop);

}  // namespace shardplan
