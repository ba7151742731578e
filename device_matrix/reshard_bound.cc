#include "device_matrix/reshard_bound.h"

#include <algorithm>
#include <optional>
#include <span>

#include "device_matrix/shards.h"

namespace shardplan {
namespace {

// Each subset is a way to group gathers. Past this many axes they are too many to compare.
constexpr int kMostGatherAxes = 5;

AxisSet axes_of(std::span<const Cut> cuts) {
  AxisSet axes;
  for (const Cut& cut : cuts) {
    if (!cut.is_local()) axes.insert(cut.axis);
  }
  return axes;
}

void keep_least(std::optional<double>& least, double cost) {
  least = std::min(least.value_or(cost), cost);
}

}  // namespace

RemainingCost::RemainingCost(const Shape& shape, int element_bytes, const Layout& from,
                             const Layout& to, const CollectivePrice& price)
    : target_(to),
      price_(price),
      element_bytes_(element_bytes),
      wanted_(split_axes(to)),
      elements_(product(shape)) {
  for (const Layout* layout : {&from, &to}) {
    for (const Cuts& cuts : layout->dims) {
      for (const Cut& cut : cuts) {
        if (!cut.is_local()) sizes_[cut.axis] = cut.parts;
      }
    }
  }
  least_elements_ = elements_ / devices(split_axes(from) | wanted_);
  std::optional<double> move;
  std::optional<double> permute;
  for (const AxisId axis : split_axes(from) | wanted_) {
    const double all_to_all = this->price(StepKind::kAllToAll, {axis}, least_elements_);
    transfers_[axis] = all_to_all - this->price(StepKind::kAllToAll, {axis}, 0);
    keep_least(move, all_to_all);
    keep_least(permute, this->price(StepKind::kPermute, {axis}, least_elements_));
  }
  cheapest_move_ = move.value_or(0);
  cheapest_permute_ = permute.value_or(0);
}

double RemainingCost::operator()(const Layout& layout) {
  const AxisSet due = layout.pending - target_.pending;
  const AxisSet spare = split_axes(layout) - wanted_;
  double cost = cheapest_moves(layout);
  if (!due.empty()) {
    const auto [known, is_new] = reductions_.try_emplace(due);
    if (is_new) known->second = cheapest_reductions(due);
    cost += known->second;
  }
  if (!spare.empty() && spare.size() <= kMostGatherAxes) {
    const int64_t shards = devices(split_axes(layout) | (due & wanted_));
    const auto [known, is_new] = gathers_.try_emplace({spare, shards});
    if (is_new) known->second = cheapest_gathers(spare, shards, devices(wanted_));
    cost += known->second;
  }
  return cost;
}

int64_t RemainingCost::devices(AxisSet axes) const {
  int64_t total = 1;
  for (const AxisId axis : axes) total *= sizes_[axis];
  return total;
}

double RemainingCost::price(StepKind kind, AxisSet axes, int64_t elements) const {
  return price_(kind, axes, elements * element_bytes_);
}

// Tries each subset as the last gather. Not all of `axes` need be gathered: a permute may drop
// some.
double RemainingCost::cheapest_gathers(AxisSet axes, int64_t from_shards, int64_t to_shards) const {
  if (from_shards <= to_shards) return 0;
  std::optional<double> least;
  for (uint32_t bits = axes.bits(); bits != 0; bits = (bits - 1) & axes.bits()) {
    const AxisSet last = AxisSet::from_bits(bits);
    keep_least(least, price(StepKind::kAllGather, last, elements_ / to_shards) +
                          cheapest_gathers(axes - last, from_shards, to_shards * devices(last)));
  }
  return least.value_or(0);
}

double RemainingCost::cheapest_reductions(AxisSet due) const {
  std::optional<double> first;
  const int64_t before_all = least_elements_ * devices(due & wanted_);
  for (const AxisId axis : due& wanted_)
    keep_least(first, price(StepKind::kReduceScatter, {axis}, before_all));
  const AxisSet to_copies = due - wanted_;
  const double apart =
      first.value_or(0) +
      (to_copies.empty() ? 0 : price(StepKind::kAllReduce, to_copies, least_elements_));
  return std::min(apart, price(StepKind::kAllReduce, due, before_all));
}

// Without a permute, each dimension with only wanted axes out of place must give them up in a step
// of its own, and each that lacks an axis must be sent its share. A permute serves all at once, but
// only after each has got enough parts.
double RemainingCost::cheapest_moves(const Layout& layout) const {
  const AxisSet split = split_axes(layout);
  int giving = 0;
  double taking = 0;
  int short_of_parts = 0;
  for (int dim = 0; dim < count(layout.dims); ++dim) {
    const Cuts& cuts = layout.dims[dim];
    const Cuts& wanted = target_.dims[dim];
    const auto [first_stray, first_missing] = std::ranges::mismatch(cuts, wanted);
    const AxisSet stray = axes_of({first_stray, cuts.end()});
    giving += !stray.empty() && wanted_.includes(stray) ? 1 : 0;
    double dearest = 0;
    for (const AxisId axis : axes_of({first_missing, wanted.end()}) & split) {
      dearest = std::max(dearest, transfers_[axis]);
    }
    taking += dearest;
    short_of_parts += parts_of(cuts) % parts_of(wanted) != 0 ? 1 : 0;
  }
  const int before_permute = std::max(0, short_of_parts - (wanted_ - split).size());
  return std::min(std::max(giving * cheapest_move_, taking),
                  (before_permute * cheapest_move_) + cheapest_permute_);
}

}  // namespace shardplan
