#include "planner/search/cuts.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>

#include "planner/search/recomputation.h"

namespace shardplan {
namespace {

constexpr double kNoFit = std::numeric_limits<double>::infinity();

// Stage times closer than this share count as equal.
constexpr double kBalanceTolerance = 1e-3;

// Of finding the recomputation for a position with so many stages.
int64_t fitting_work(const Ledger& ledger, int64_t stages) {
  constexpr int64_t kWorkPerPart = 100;
  return kWorkPerPart * stages * (count(ledger.segments) + count(ledger.shared));
}

// A stage never gets faster or leaner by taking another block. So under a limit on their time,
// stages can in turn take all the blocks that they are able to, and the limit is found by halving.
class Balancer {
 public:
  Balancer(const Setting& setting, const Ledger& ledger, int stages,
           std::optional<Recompute> pinned, Effort& effort)
      : setting_(setting),
        ledger_(ledger),
        pinned_(pinned),
        effort_(effort),
        blocks_(block_count(setting.model)),
        trial_(stages) {}

  std::optional<std::vector<int>> best_ends() {
    double too_low =
        stage_seconds(ledger_, stretches_between(setting_.model, 0, blocks_)) / count(trial_);
    std::optional<Attempt> best = attempt(std::numeric_limits<double>::max());
    if (!best) return std::nullopt;
    while (best->slowest > too_low * (1 + kBalanceTolerance)) {
      const double limit = std::min((too_low + best->slowest) / 2, 2 * too_low);
      if (std::optional<Attempt> better = attempt(limit)) {
        best = std::move(better);
      } else {
        too_low = limit;
      }
    }
    return best->ends;
  }

 private:
  struct Attempt {
    std::vector<int> ends;
    double slowest = 0;
  };

  std::optional<Attempt> attempt(double limit) {
    Attempt found;
    int begin = 0;
    for (int stage = 0; stage < count(trial_); ++stage) {
      const int end = farthest_end(stage, begin, limit);
      if (end == begin) return std::nullopt;
      found.slowest = std::max(found.slowest, seconds(stage, begin, end));
      found.ends.push_back(begin = end);
    }
    return begin == blocks_ ? std::optional(found) : std::nullopt;
  }

  // It leaves a block for each later stage.
  int farthest_end(int stage, int begin, double limit) {
    int possible = begin;
    int impossible = blocks_ - (count(trial_) - 1 - stage) + 1;
    const int even_share = std::max(1, blocks_ / count(trial_));
    while (impossible - possible > 1) {
      const int end = std::min((possible + impossible) / 2, possible + even_share);
      (seconds(stage, begin, end) <= limit ? possible : impossible) = end;
    }
    return possible;
  }

  double seconds(int stage, int begin, int end) {
    const auto [entry, is_new] = known_.try_emplace({stage, begin, end}, kNoFit);
    if (!is_new) return entry->second;
    effort_.spend(fitting_work(ledger_, 1));
    const Model& model = setting_.model;
    trial_[stage] = with_recompute({stretches_between(model, begin, end)}, model,
                                   pinned_.value_or(Recompute::kNone))[0];
    if (fits(stage)) entry->second = stage_seconds(ledger_, trial_[stage]);
    return entry->second;
  }

  // Virtual stages share their memory, which can be fitted only once all are cut.
  bool fits(int stage) {
    if (count(trial_) > setting_.mesh.pp) return true;
    if (!pinned_) return recompute_to_fit(setting_, ledger_, trial_, stage);
    return total(peak_memory(setting_, ledger_, trial_, stage)) <= memory_limit(setting_.job);
  }

  const Setting& setting_;
  const Ledger& ledger_;
  std::optional<Recompute> pinned_;
  Effort& effort_;
  int blocks_;
  Staging trial_;
  std::map<std::tuple<int, int, int>, double> known_;
};

}  // namespace

Staging fitted_staging(const Setting& setting, const Ledger& ledger, Staging staging,
                       std::optional<Recompute> pinned, Effort& effort) {
  if (pinned) return with_recompute(std::move(staging), setting.model, *pinned);
  for (int position = 0; position < setting.mesh.pp; ++position) {
    effort.spend(fitting_work(ledger, count(staging) / setting.mesh.pp));
    recompute_to_fit(setting, ledger, staging, position);
  }
  return staging;
}

std::optional<Staging> balanced_staging(const Setting& setting, const Ledger& ledger, int stages,
                                        std::optional<Recompute> pinned, Effort& effort) {
  const std::optional<std::vector<int>> ends =
      Balancer(setting, ledger, stages, pinned, effort).best_ends();
  if (!ends) return std::nullopt;
  return fitted_staging(setting, ledger, staging_with_ends(setting.model, *ends), pinned, effort);
}

}  // namespace shardplan
