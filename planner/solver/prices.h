// Prices turn the memory limit into a cost (Lagrangian relaxation), in integers throughout.
//
// An assignment's priced total is its scaled cost plus a charge for each load. Charges round down,
// so those of an assignment that fits never exceed the credit, which is what the full rooms would
// be charged. The least priced total, less the credit, is therefore a safe bound on the cost.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "planner/solver/kernels/min_plus.h"
#include "planner/solver/model.h"

namespace shardplan::solver {

using kernels::kInfinite;

// The most that the prices of all points add up to. The credit is no larger, so the priced total of
// an assignment that is allowed and fits stays below kInfinite.
constexpr int64_t kHighestPrice = int64_t{1} << 60;

class Prices {
 public:
  // Memory is free.
  Prices() = default;

  // Costs are multiplied by 2^cost_bits, which must leave those allowed below kForbidden.
  // by_point[p] is the price of 2^usage_bits(rooms) bytes at point p.
  Prices(std::span<const int64_t> rooms, std::span<const int64_t> by_point, int cost_bits);

  // Allowed costs count for nothing, so the least total is that of the leanest assignment.
  static Prices memory_only(const Model& model);

  bool charges_memory() const { return !cumulative_.empty(); }

  // Both lie in [0, kInfinite].
  int64_t scaled(Cost cost) const {
    return cost < kForbidden ? (cost << cost_bits_) & cost_mask_ : kInfinite;
  }
  int64_t charge(const Load& load, int option) const {
    const Wide price = cumulative_[load.end] - cumulative_[load.begin];
    return static_cast<int64_t>(
        std::min<Wide>((price * load.usages[option]) >> usage_bits_, kInfinite));
  }

  // The least that an assignment can cost if it fits and its priced total is `total` or more.
  Cost bound(int64_t total) const {
    if (total == kInfinite || (cost_mask_ == 0 && total > credit_)) return kForbidden;
    return ((total - credit_ - 1) >> cost_bits_) + 1;
  }

 private:
  std::vector<int64_t> cumulative_;  // the sum of the prices before each point
  int64_t credit_ = 0;
  int64_t cost_mask_ = -1;  // all ones, or zero where costs do not count
  int cost_bits_ = 0;
  int usage_bits_ = 0;
};

// The bits in the largest room. Quoting prices per that many bytes keeps them near the size of
// costs, whatever the units.
int usage_bits(std::span<const int64_t> rooms);

// The `cost_bits` for costs that add up to at most `ceiling`.
int cost_bits_for(Cost ceiling);

// Saturates at kInfinite, which neither term may exceed.
constexpr int64_t add_priced(int64_t a, int64_t b) { return std::min(a + b, kInfinite); }

}  // namespace shardplan::solver
