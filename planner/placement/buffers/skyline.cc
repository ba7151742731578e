#include "planner/placement/buffers/skyline.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"
#include "base/hash.h"

namespace shardplan::buffers {
namespace {

constexpr int64_t kOutOfReach = std::numeric_limits<int64_t>::max() / 2;

}  // namespace

Skyline::Skyline(const Region& region, int64_t capacity, Effort& effort)
    : region_(region),
      effort_(effort),
      floor_(region.sections),
      load_(region.sections),
      rise_(region.sections + 1),
      valley_(region.sections),
      next_in_level_(region.blocks.size()),
      level_heads_(std::bit_ceil(2 * region.blocks.size()), kNone) {
  // No bar begins between multiples of the grain, so each takes its padding with it.
  int64_t grain = 0;
  for (const Block& block : region.blocks)
    grain = std::gcd(grain, std::gcd(block.alignment, block.remainder));
  grain = std::max<int64_t>(grain, 1);
  capacity_ = ceil_div(capacity, grain) * grain;
  const int64_t settled_grain = std::max(grain, grain_of(region));
  bars_.reserve(region.blocks.size());
  for (const Block& block : region.blocks) {
    const int64_t rest = block.fixed.value_or(block.aligned(0));
    const bool is_always_aligned = settled_grain % block.alignment == 0 && block.remainder == 0;
    bars_.push_back({.first = block.first,
                     .last = block.last,
                     .size = ceil_div(block.size, grain) * grain,
                     .rest = rest,
                     .least = rest,
                     .most = std::min(block.fixed.value_or(capacity), capacity - block.size),
                     .block = count(bars_),
                     .is_free = !block.fixed && is_always_aligned &&
                                (capacity == capacity_ || block.size % grain == 0)});
  }
}

void Skyline::raise(int place, int64_t rest, int64_t least) {
  Bar& bar = bars_[place];
  const bool is_like_last = trail_.size() > kept_ && trail_.back().from == kNone &&
                            trail_.back().place + trail_.back().bars == place &&
                            trail_.back().rest == bar.rest && trail_.back().least == bar.least;
  if (is_like_last) {
    ++trail_.back().bars;
  } else {
    trail_.push_back({.place = place, .rest = bar.rest, .least = bar.least});
  }
  bar.rest = rest;
  bar.least = bar.is_free ? least : region_.blocks[bar.block].aligned(least);
}

void Skyline::undo(size_t mark) {
  for (; trail_.size() > mark; trail_.pop_back()) {
    const Change& change = trail_.back();
    const auto bar = bars_.begin() + change.place;
    if (change.from == kNone) {
      for (Bar& one : std::span(bar, change.bars)) {
        one.rest = change.rest;
        one.least = change.least;
      }
    } else {
      std::rotate(bar, bar + 1, bars_.begin() + change.from + 1);
    }
  }
  kept_ = mark;
}

void Skyline::lay(Slice slice, int place) {
  const Bar laid = bars_[place];
  std::rotate(bars_.begin() + slice.begin, bars_.begin() + place, bars_.begin() + place + 1);
  trail_.push_back({.place = slice.begin, .from = place});
  const int64_t top = laid.rest + laid.size;
  for (int other = slice.begin + 1; other < slice.end && bars_[other].first < laid.last; ++other) {
    const Bar& bar = bars_[other];
    if (bar.last <= laid.first || bar.rest >= top) continue;
    const int64_t rest = bar.is_free ? top : region_.blocks[bar.block].aligned(top);
    // Two bars of one lifetime can trade places, and the other order has been ruled out.
    const bool is_tried = bar.is_waiting() && bar.rest == laid.rest && bar.first == laid.first &&
                          bar.last == laid.last && bar.is_free && laid.is_free;
    raise(other, rest, std::max(bar.least, is_tried ? rest + 1 : rest));
  }
}

void Skyline::defer(Slice slice, int place) {
  const Bar tried = bars_[place];
  for (int other = slice.begin; other < slice.end && bars_[other].first <= tried.first; ++other) {
    const Bar& bar = bars_[other];
    const bool is_twin = bar.first == tried.first && bar.last == tried.last &&
                         bar.size == tried.size && bar.least == tried.least && bar.is_free &&
                         tried.is_free;
    if (other == place || is_twin) raise(other, bar.rest, bar.least + 1);
  }
}

int Skyline::settle(Slice slice) {
  const int first = bars_[slice.begin].first;
  const int last = std::ranges::max(bars(slice), {}, &Bar::last).last;
  while (true) {
    effort_.spend((12 * int64_t{slice.end - slice.begin}) + (4 * int64_t{last - first}) + 100);
    if (const int full = stack_levels(slice, first, last); full != kNone) return full;
    find_valleys(first, last);
    if (const int full = gather_choices(slice); full != kNone) return full;
    if (waiting_.empty()) return kNone;
    for (const int place : waiting_) {
      if (const int full = lift(slice, place); full != kNone) return full;
    }
  }
}

void Skyline::group_by_level(Slice slice) {
  const size_t mask = level_heads_.size() - 1;
  levels_.clear();
  for (int place = slice.end - 1; place >= slice.begin; --place) {
    const int64_t level = bars_[place].least;
    size_t slot = (mix(0, level) >> 32) & mask;
    while (level_heads_[slot] != kNone && bars_[level_heads_[slot]].least != level) {
      slot = (slot + 1) & mask;
    }
    if (level_heads_[slot] == kNone) levels_.push_back(static_cast<int>(slot));
    next_in_level_[place] = std::exchange(level_heads_[slot], place);
  }
  for (int& level : levels_) level = std::exchange(level_heads_[level], kNone);
  std::ranges::sort(levels_, std::greater(), [&](int head) { return bars_[head].least; });
}

// In each section, the bars that lie at or above any level must fit between it and the capacity.
int Skyline::stack_levels(Slice slice, int first, int last) {
  group_by_level(slice);
  std::fill(load_.begin() + first, load_.begin() + last, 0);
  for (const int head : levels_) {
    if (const int full = stack_level(head); full != kNone) return full;
  }
  return kNone;
}

int Skyline::stack_level(int head) {
  const int64_t level = bars_[head].least;
  const int64_t room = capacity_ - level;
  int full = kNone;
  for (int place = head; place != kNone && full == kNone;) {
    const int first = bars_[place].first;
    int last = first;
    for (; place != kNone && bars_[place].first <= last; place = next_in_level_[place]) {
      const Bar& bar = bars_[place];
      rise_[bar.first] += bar.size;
      rise_[bar.last] -= bar.size;
      last = std::max(last, bar.last);
      if (level > bar.most) full = bar.first;
    }
    int64_t added = 0;
    for (int section = first; section < last; ++section) {
      added += std::exchange(rise_[section], 0);
      floor_[section] = level;
      load_[section] += added;
      if (load_[section] > room) full = section;
    }
    rise_[last] = 0;
    effort_.spend(20 + last - first);
  }
  return full;
}

void Skyline::find_valleys(int first, int last) {
  for (int from = first, to = first; from < last; from = to) {
    while (to < last && floor_[to] == floor_[from]) ++to;
    const bool is_valley = (from == first || floor_[from - 1] > floor_[from]) &&
                           (to == last || floor_[to] > floor_[from]);
    std::fill(valley_.begin() + from, valley_.begin() + to,
              is_valley ? Valley{from, to} : Valley{});
  }
}

int Skyline::gather_choices(Slice slice) {
  choices_.clear();
  waiting_.clear();
  for (int place = slice.begin; place < slice.end; ++place) {
    const Bar& bar = bars_[place];
    if (bar.is_waiting()) {
      // If it fits in the hole beneath, a layout that has it there is as good.
      const int64_t top = bar.rest + bar.size;
      if (std::all_of(floor_.begin() + bar.first, floor_.begin() + bar.last,
                      [&](int64_t floor) { return floor >= top; })) {
        return bar.first;
      }
    }
    if (bar.least != floor_[bar.first] || bar.last > valley_[bar.first].last) continue;
    (bar.is_waiting() ? waiting_ : choices_).push_back(place);
  }
  return kNone;
}

// A bar that waits at the bottom of a valley will lie on a neighbour. Beneath it, too, is a bar
// that does not wait, or one that reaches out of the valley.
int Skyline::lift(Slice slice, int place) {
  const Bar& bar = bars_[place];
  const Valley valley = valley_[bar.first];
  int64_t on_neighbour = kOutOfReach;
  int64_t on_ground = kOutOfReach;
  int other = slice.begin;
  for (; other < slice.end && bars_[other].first < valley.last; ++other) {
    const Bar& below = bars_[other];
    if (below.last <= valley.first || other == place) continue;
    const int64_t top = below.least + below.size;
    if (below.meets(bar)) on_neighbour = std::min(on_neighbour, top);
    if (!below.is_waiting() || below.first < valley.first || below.last > valley.last) {
      on_ground = std::min(on_ground, top);
    }
  }
  effort_.spend(3 * int64_t{other - slice.begin});
  const int64_t least = std::max(on_neighbour, on_ground);
  if (least > bar.most) return bar.first;
  raise(place, bar.rest, least);
  return kNone;
}

void Skyline::split(Slice slice, std::vector<Slice>& parts) const {
  int last = 0;
  for (int place = slice.begin; place < slice.end; ++place) {
    if (bars_[place].first >= last) parts.push_back({place, place});
    ++parts.back().end;
    last = std::max(last, bars_[place].last);
  }
}

uint64_t Skyline::fingerprint(Slice slice) const {
  uint64_t sum = 0;
  for (const Bar& bar : bars(slice)) sum += mix(mix(mix(0, bar.block), bar.rest), bar.least);
  return sum;
}

Offsets Skyline::offsets() const {
  Offsets offsets(bars_.size());
  for (const Bar& bar : bars_) offsets[bar.block] = bar.rest;
  return offsets;
}

}  // namespace shardplan::buffers
