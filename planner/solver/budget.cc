#include "planner/solver/budget.h"

#include <algorithm>

#include "base/errors.h"

namespace shardplan::solver {
namespace {

// About a tenth of a millisecond: reading the clock costs nothing, and a stop is prompt.
constexpr int64_t kWorkBetweenLooks = 100'000;

}  // namespace

Budget Budget::part(int64_t work) const {
  Budget part = *this;
  part.limit_ = std::min(work, left());
  part.used_ = part.next_look_ = 0;
  return part;
}

void Budget::charge(const Budget& part) {
  used_ += part.used_;
  out_of_time_ = out_of_time_ || part.out_of_time_;
}

void Budget::look_up() {
  throw_if_stopped(stop_);
  out_of_time_ = deadline_ && std::chrono::steady_clock::now() >= *deadline_;
  next_look_ = used_ + kWorkBetweenLooks;
}

}  // namespace shardplan::solver
