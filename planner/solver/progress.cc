#include "planner/solver/progress.h"

#include <utility>

#include "planner/solver/memory.h"

namespace shardplan::solver {
namespace {

// A gap of 100% in fixed point, and the widest gap that this leaves bits for.
constexpr int64_t kWholeGap = int64_t{1} << 40;
constexpr double kWidestGap = 1 << 20;

}  // namespace

Progress::Progress(const Model& model, double tolerated_gap, Listener listener)
    : model_(&model),
      gap_(static_cast<int64_t>(std::min(tolerated_gap, kWidestGap) * kWholeGap)),
      listener_(std::move(listener)) {}

bool Progress::offer(const Choices& choices) {
  const Cost cost = total_cost(*model_, choices);
  if (cost >= cost_ || !fits(*model_, choices)) return false;
  choices_ = choices;
  cost_ = cost;
  cutoff_ = cost - static_cast<Cost>(Wide{cost} * gap_ / (kWholeGap + gap_));
  if (listener_) listener_(*this);
  return true;
}

void Progress::raise_bound(Cost bound) {
  if (bound <= bound_) return;
  bound_ = bound;
  if (listener_) listener_(*this);
}

}  // namespace shardplan::solver
