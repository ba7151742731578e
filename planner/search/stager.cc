#include "planner/search/stager.h"

#include <algorithm>
#include <numeric>

#include "base/hash.h"
#include "planner/cost/schedule.h"
#include "planner/search/cuts.h"
#include "planner/search/meshes.h"
#include "planner/search/recomputation.h"
#include "planner/search/target_meshes.h"

namespace shardplan {
namespace {

// Other cuts are taken to leave at least this share of what equal stages spend on recomputation,
// and on their parameters.
constexpr double kKeptRecomputation = 0.8;
constexpr double kKeptParameterTime = 0.5;

// For each operator, each block, and each part of the ledger in each stage.
constexpr int64_t kTimelineWork = 30;

double balanced_at_best(const Finalist& equal, const Ledger& ledger) {
  const Setting& setting = *equal.setting;
  const int64_t pp = setting.mesh.pp;
  const double plain = stage_seconds(ledger, even_staging(setting.model, 1).front());
  double fitted = 0;
  for (const std::vector<Stretch>& stage : equal.staging) fitted += stage_seconds(ledger, stage);
  const double work = (plain + (kKeptRecomputation * (fitted - plain))) *
                      static_cast<double>(setting.micro_batches) / static_cast<double>(pp);
  const TimeBreakdown& time = equal.estimate.time;
  return (work * bubble_stretch({pp, count(equal.staging) / pp, setting.micro_batches})) +
         (kKeptParameterTime * (time.parameter_traffic + time.optimizer));
}

// Any that give each stage a block.
std::vector<int> random_ends(int blocks, int stages, uint64_t seed) {
  std::vector<int> ends(blocks - 1);
  std::iota(ends.begin(), ends.end(), 1);
  std::ranges::stable_sort(ends, {}, [&](int end) { return mix(mix(seed, 4), end); });
  ends.resize(stages - 1);
  std::ranges::sort(ends);
  ends.push_back(blocks);
  return ends;
}

}  // namespace

std::optional<double> faster(std::optional<double> a, std::optional<double> b) {
  return a && b ? std::min(a, b) : std::max(a, b);
}

Stager::Stager(const Subject& subject, std::shared_ptr<const Setting> setting, Effort& effort)
    : setting_(std::move(setting)),
      modes_(recompute_modes(subject)),
      recomputed_layers_(subject.limits.recomputed_layers),
      virtual_stages_(virtual_stage_counts(subject, setting_->mesh.pp, setting_->micro_batches)),
      effort_(effort) {}

Finalist Stager::even(const PricedLayouts& layouts, Recompute recompute) const {
  return finalist_of(layouts, even_cuts(virtual_stages_.front(), recompute));
}

Finalist Stager::random(const PricedLayouts& layouts, Recompute recompute, uint64_t seed) const {
  const Model& model = setting_->model;
  const int virtual_stages = virtual_stages_[mix(seed, 5) % virtual_stages_.size()];
  const int stages = virtual_stages * static_cast<int>(setting_->mesh.pp);
  const Staging cut = staging_with_ends(model, random_ends(block_count(model), stages, seed));
  return finalist_of(layouts, with_recompute(cut, model, recompute));
}

// More virtual stages only hold more, so none follow a count that cannot fit.
void Stager::offer_even(Finalists& finalists, const PricedLayouts& layouts) const {
  for (const int virtual_stages : virtual_stages_) {
    Finalist leanest = finalist_of(layouts, even_cuts(virtual_stages, modes_.back()));
    const bool fits = leanest.estimate.fits();
    for (int mode = 0; fits && mode + 1 < count(modes_); ++mode) {
      finalists.offer_classic(finalist_of(layouts, even_cuts(virtual_stages, modes_[mode])));
    }
    finalists.offer_classic(std::move(leanest));
    if (!fits || gives_up_after(virtual_stages)) return;
  }
}

std::optional<double> Stager::offer_fitted(Finalists& finalists,
                                           const PricedLayouts& layouts) const {
  if (recomputed_layers_ == RecomputedLayers::kAny && count(modes_) > 1) {
    return offer_fitted(finalists, layouts, std::nullopt);
  }
  std::optional<double> best;
  for (const Recompute mode : modes_) best = faster(best, offer_fitted(finalists, layouts, mode));
  return best;
}

// Balancing takes the longest, so it is tried only where perfect balance would win.
std::optional<double> Stager::offer_fitted(Finalists& finalists, const PricedLayouts& layouts,
                                           std::optional<Recompute> alike) const {
  const auto finalist_with = [&](Staging staging) {
    if (recomputed_layers_ == RecomputedLayers::kLeading && count(modes_) > 1 &&
        alike == Recompute::kFull) {
      recompute_leading_to_fit(*setting_, layouts.ledger, staging);
    }
    return finalist_of(layouts, std::move(staging));
  };
  std::optional<double> best;
  const auto offer = [&](Finalist finalist) {
    if (finalist.estimate.fits()) best = faster(best, finalist.estimate.step_seconds);
    const bool fits = finalist.estimate.fits();
    finalists.offer_searched(std::move(finalist));
    return fits;
  };
  for (const int virtual_stages : virtual_stages_) {
    Finalist equal = finalist_with(fitted_staging(
        *setting_, layouts.ledger, even_cuts(virtual_stages, Recompute::kNone), alike, effort_));
    const int stages = count(equal.staging);
    const double at_best = balanced_at_best(equal, layouts.ledger);
    bool fits = offer(std::move(equal));
    if (stages > 1 && at_best < finalists.searched_to_beat()) {
      std::optional<Staging> balanced =
          balanced_staging(*setting_, layouts.ledger, stages, alike, effort_);
      fits = (balanced && offer(finalist_with(std::move(*balanced)))) || fits;
    }
    if (!fits || gives_up_after(virtual_stages)) break;
  }
  return best;
}

bool Stager::gives_up_after(int virtual_stages) const {
  return virtual_stages != virtual_stages_.back() && effort_.gives_up();
}

Finalist Stager::finalist_of(const PricedLayouts& layouts, Staging staging) const {
  const Model& model = setting_->model;
  const int64_t parts = count(model.folded.segments) + count(layouts.ledger.shared);
  effort_.spend(kTimelineWork *
                (model.operator_count() + block_count(model) + (parts * count(staging))));
  const Estimate estimate = estimate_of(*setting_, layouts.ledger, staging);
  return {setting_, layouts.choices, std::move(staging), estimate, layouts.derivation};
}

Staging Stager::even_cuts(int virtual_stages, Recompute recompute) const {
  const int stages = virtual_stages * static_cast<int>(setting_->mesh.pp);
  return with_recompute(even_staging(setting_->model, stages), setting_->model, recompute);
}

}  // namespace shardplan
