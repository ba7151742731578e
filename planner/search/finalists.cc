#include "planner/search/finalists.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace shardplan {
namespace {

double seconds_of(const std::optional<Finalist>& finalist) {
  return finalist ? finalist->estimate.step_seconds : std::numeric_limits<double>::infinity();
}

auto speed_then_memory(const Finalist& finalist) {
  return std::pair(finalist.estimate.step_seconds, finalist.estimate.peak_memory_bytes);
}

}  // namespace

void Finalists::offer_classic(Finalist finalist) { offer(classic, std::move(finalist)); }

void Finalists::offer_searched(Finalist finalist) { offer(searched, std::move(finalist)); }

void Finalists::merge(Finalists other) {
  if (other.classic) offer_classic(std::move(*other.classic));
  if (other.searched) offer_searched(std::move(*other.searched));
  if (other.leanest) offer_searched(std::move(*other.leanest));
}

double Finalists::classic_to_beat() const { return seconds_of(classic); }

double Finalists::searched_to_beat() const {
  return std::min(seconds_of(searched), seconds_of(classic) / kClassicMargin);
}

void Finalists::offer(std::optional<Finalist>& best, Finalist finalist) {
  if (finalist.estimate.fits()) {
    if (!best || speed_then_memory(finalist) < speed_then_memory(*best)) best = std::move(finalist);
  } else if (!leanest ||
             finalist.estimate.peak_memory_bytes < leanest->estimate.peak_memory_bytes) {
    leanest = std::move(finalist);
  }
}

}  // namespace shardplan
