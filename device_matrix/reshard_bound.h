// What the rest of a reshard must cost, which keeps the search for a route short.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <utility>

#include "device_matrix/reshard.h"

namespace shardplan {

// It counts the gathers, reductions and moves that are left, each at the least size that a shard
// has on the way from `from` to `to`. Its arguments must outlive it.
class RemainingCost {
 public:
  RemainingCost(const Shape& shape, int element_bytes, const Layout& from, const Layout& to,
                const CollectivePrice& price);

  double operator()(const Layout& layout);

 private:
  int64_t devices(AxisSet axes) const;
  double price(StepKind kind, AxisSet axes, int64_t elements) const;
  double cheapest_gathers(AxisSet axes, int64_t from_shards, int64_t to_shards) const;
  double cheapest_reductions(AxisSet due) const;
  double cheapest_moves(const Layout& layout) const;

  const Layout& target_;
  const CollectivePrice& price_;
  int element_bytes_;
  AxisSet wanted_;  // the axes that the target splits along
  std::array<int64_t, kMaxAxes> sizes_{};
  int64_t elements_;
  int64_t least_elements_ = 0;
  double cheapest_move_ = 0;
  double cheapest_permute_ = 0;
  std::array<double, kMaxAxes> transfers_{};  // of an all-to-all along each axis, without latency
  std::map<std::pair<AxisSet, int64_t>, double> gathers_;
  std::map<AxisSet, double> reductions_;
};

}  // namespace shardplan
