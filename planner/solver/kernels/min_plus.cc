#include "planner/solver/kernels/min_plus.h"

#include <algorithm>
#include <cstddef>
#include <limits>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "planner/solver/kernels/min_plus.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardplan::solver::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<int64_t, kRowPadding>;

// One vector of a cell's summed rows.
HWY_INLINE hn::Vec<Tag> add_rows(const int64_t* entries, const int32_t* starts, int rows) {
  const Tag tag;
  auto sum = hn::LoadU(tag, entries + starts[0]);
  for (int row = 1; row < rows; ++row) {
    sum = hn::Min(hn::Add(sum, hn::LoadU(tag, entries + starts[row])), hn::Set(tag, kInfinite));
  }
  return sum;
}

void vector_min_plus(const Rows& rows, std::span<int64_t> cells) {
  const Tag tag;
  const auto [entries, first_starts, per_cell, length] = rows;
  const int lanes = static_cast<int>(hn::Lanes(tag));
  const int tail = (length - 1) / lanes * lanes;
  const auto inside_row = hn::FirstN(tag, static_cast<size_t>(length - tail));
  const int32_t* starts = first_starts;
  for (int64_t& cell : cells) {
    auto least = hn::IfThenElse(inside_row, add_rows(entries + tail, starts, per_cell),
                                hn::Set(tag, kInfinite));
    for (int at = 0; at < tail; at += lanes) {
      least = hn::Min(least, add_rows(entries + at, starts, per_cell));
    }
    cell = hn::GetLane(hn::MinOfLanes(tag, least));
    starts += per_cell;
  }
}

int64_t vector_least_entry(std::span<const int64_t> entries) {
  const Tag tag;
  const size_t lanes = hn::Lanes(tag);
  auto least_by_lane = hn::Set(tag, std::numeric_limits<int64_t>::max());
  size_t at = 0;
  for (; at + lanes <= entries.size(); at += lanes) {
    least_by_lane = hn::Min(least_by_lane, hn::LoadU(tag, &entries[at]));
  }
  int64_t least = hn::GetLane(hn::MinOfLanes(tag, least_by_lane));
  for (; at < entries.size(); ++at) least = std::min(least, entries[at]);
  return least;
}

}  // namespace
}  // namespace shardplan::solver::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardplan::solver::kernels {

HWY_EXPORT(vector_min_plus);
HWY_EXPORT(vector_least_entry);

void min_plus(const Rows& rows, std::span<int64_t> cells) {
  HWY_DYNAMIC_DISPATCH(vector_min_plus)(rows, cells);
}

int64_t least_entry(std::span<const int64_t> entries) {
  return HWY_DYNAMIC_DISPATCH(vector_least_entry)(entries);
}

}  // namespace shardplan::solver::kernels
#endif
