#include "planner/placement/buffers/stacking.h"

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

#include "base/arithmetic.h"
#include "base/hash.h"
namespace shardplan::buffers {
namespace {

constexpr size_t kMostDeadEnds = 1 << 20;
constexpr int64_t kFailuresPerRun = 20;
constexpr double kShareOfWholeRestarts = 0.15;
constexpr double kBlameKeptAtRestart = 0.3;

// 1, 1, 2, 1, 1, 2, 4, 1, ...
int64_t luby(uint64_t index) {
  while (!std::has_single_bit(index + 1)) index -= std::bit_floor(index) - 1;
  return static_cast<int64_t>((index + 1) / 2);
}

}  // namespace

StackingSearch::StackingSearch(const Region& region, int64_t capacity, uint64_t seed,
                               Effort& effort)
    : region_(region),
      effort_(effort),
      skyline_(region, capacity, effort),
      random_(seed),
      priority_(region.blocks.size()),
      blame_(region.sections),
      options_(region.sections + 1) {}

double StackingSearch::draw() {
  random_ = mix(mix(random_, 1), 2);
  return static_cast<double>(random_ >> 11) * 0x1p-53;
}

Verdict StackingSearch::run(int64_t work) {
  const int64_t start = effort_.spent();
  while (effort_.spent() - start < work && !effort_.is_over()) {
    if (failures_left_ <= 0) restart();
    if (const Verdict verdict = step(); verdict != Verdict::kOpen) return verdict;
  }
  return Verdict::kOpen;
}

// Most often only to one of the open trials, which keeps the slices that were filled before it.
void StackingSearch::rewind() {
  if (trials_.empty() || draw() < kShareOfWholeRestarts) {
    skyline_.undo(0);
    trials_.clear();
    pending_.clear();
    add_pending(skyline_.all());
    return;
  }
  const auto depth = static_cast<size_t>(draw() * static_cast<double>(trials_.size()));
  const Trial trial = trials_[depth];
  skyline_.undo(trial.mark);
  trials_.resize(depth);
  pending_.resize(trial.pending);
  pending_.push_back(trial.slice);
}

void StackingSearch::restart() {
  rewind();
  constexpr std::array kFocuses = {Focus::kFewestChoices, Focus::kFewestChoices,
                                   Focus::kFewestChoices, Focus::kFewestChoices,
                                   Focus::kLowest,        Focus::kLeastSpare};
  constexpr std::array kFlushBonuses = {4.0, 20.0, 2.0, 20.0};
  const auto pick = [&](size_t choices) {
    return restarts_ == 0 ? 0 : static_cast<size_t>(draw() * static_cast<double>(choices));
  };
  focus_ = kFocuses[pick(kFocuses.size())];
  flush_bonus_ = kFlushBonuses[pick(kFlushBonuses.size())];
  const size_t order = pick(6);
  const double noise = restarts_ == 0 ? 0 : 2 * draw();
  for (int block = 0; block < count(priority_); ++block) {
    const double length = region_.blocks[block].last - region_.blocks[block].first;
    const auto size = static_cast<double>(region_.blocks[block].size);
    const double by_length = length + (size / (size + 1e6));
    const std::array keys = {
        by_length,    by_length, by_length, length * length * size, length * length * size,
        length * size};
    priority_[block] = keys[order] * (1 + (noise * draw()));
  }
  for (double& blame : blame_) blame *= kBlameKeptAtRestart;
  failures_left_ = kFailuresPerRun * luby(++restarts_);
  effort_.spend(int64_t{20} * count(priority_));
}

void StackingSearch::add_pending(Slice slice) {
  const auto before = std::ssize(pending_);
  skyline_.split(slice, pending_);
  if (std::ssize(pending_) < before + 2) return;
  const auto hardness = [&](Slice part) {
    double most = 0;
    for (const Bar& bar : skyline_.bars(part)) most = std::max(most, blame_[bar.first]);
    return most;
  };
  std::stable_sort(pending_.begin() + before, pending_.end(),
                   [&](Slice a, Slice b) { return hardness(a) < hardness(b); });
}

Verdict StackingSearch::step() {
  // A trial whose slices are all filled is never taken back for the sake of another slice.
  while (!trials_.empty() && trials_.back().pending == pending_.size()) trials_.pop_back();
  if (pending_.empty()) return Verdict::kFits;
  const Slice slice = pending_.back();
  pending_.pop_back();
  effort_.spend(int64_t{6} * (slice.end - slice.begin));
  const uint64_t fingerprint = skyline_.fingerprint(slice);
  if (dead_ends_.contains(fingerprint)) return back_up();
  if (const int full = skyline_.settle(slice); full != Skyline::kNone) {
    ++blame_[full];
    return back_up();
  }
  const int place = choose();
  trials_.push_back({slice, place, skyline_.mark(), pending_.size(), fingerprint});
  skyline_.lay(slice, place);
  add_pending({slice.begin + 1, slice.end});
  return Verdict::kOpen;
}

Verdict StackingSearch::back_up() {
  --failures_left_;
  for (; !trials_.empty() && trials_.back().place == Skyline::kNone; trials_.pop_back()) {
    if (dead_ends_.size() == kMostDeadEnds) dead_ends_.clear();
    dead_ends_.insert(trials_.back().fingerprint);
  }
  if (trials_.empty()) return Verdict::kImpossible;
  Trial& trial = trials_.back();
  skyline_.undo(trial.mark);
  skyline_.defer(trial.slice, std::exchange(trial.place, Skyline::kNone));
  pending_.resize(trial.pending);
  pending_.push_back(trial.slice);
  return Verdict::kOpen;
}

// Less is more urgent. Leaving the section empty at its floor is one more way to go on.
std::array<double, 3> StackingSearch::urgency(int section, int choices) const {
  const auto spare = static_cast<double>(skyline_.spare(section));
  const auto floor = static_cast<double>(skyline_.floor(section));
  const double ways = (choices + (spare > 0 ? 1 : 0)) / (1 + blame_[section]);
  if (focus_ == Focus::kLowest) return {floor, ways, spare};
  if (focus_ == Focus::kLeastSpare) return {spare, ways, floor};
  return {ways, spare, floor};
}

int StackingSearch::most_urgent_section() {
  const std::span<const Bar> bars = skyline_.bars(skyline_.all());
  const int first = bars[skyline_.choices().front()].first;
  int last = first;
  for (const int place : skyline_.choices()) {
    ++options_[bars[place].first];
    --options_[bars[place].last];
    last = std::max(last, bars[place].last);
  }
  int best = first;
  std::array<double, 3> most = urgency(first, options_[first]);
  int choices = 0;
  for (int section = first; section < last; ++section) {
    choices += std::exchange(options_[section], 0);
    if (choices == 0) continue;
    if (const std::array<double, 3> one = urgency(section, choices); one < most) {
      most = one;
      best = section;
    }
  }
  options_[last] = 0;
  return best;
}

// A bar that reaches a wall, or better still ends level with it, keeps the skyline simple.
double StackingSearch::flushness(const Bar& bar, int beside) const {
  if (beside < 0 || beside >= region_.sections) return flush_bonus_;
  const int64_t floor = skyline_.floor(beside);
  if (floor == bar.rest + bar.size) return flush_bonus_ * flush_bonus_;
  return floor == bar.rest ? 1 : flush_bonus_;
}

int StackingSearch::choose() {
  const std::span<const Bar> bars = skyline_.bars(skyline_.all());
  const int section = most_urgent_section();
  int best = Skyline::kNone;
  double highest = -1;
  for (const int place : skyline_.choices()) {
    const Bar& bar = bars[place];
    if (section < bar.first || section >= bar.last) continue;
    const double priority =
        priority_[bar.block] * flushness(bar, bar.first - 1) * flushness(bar, bar.last);
    if (priority > highest) {
      highest = priority;
      best = place;
    }
  }
  return best;
}

}  // namespace shardplan::buffers
