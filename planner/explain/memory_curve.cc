#include "planner/explain/memory_curve.h"

#include <algorithm>
#include <utility>

#include "planner/plan/positions.h"

namespace shardplan {

MemoryCurve::MemoryCurve(const Decisions& decisions, const Ledger& ledger, int position,
                         double step_seconds)
    : positions_(decisions.setting.mesh.pp),
      period_(step_seconds / kCurvePeriods),
      held_(state_at(ledger, decisions.staging, position, positions_).memory),
      least_{0, held_},
      most_(least_) {
  for (int64_t stage = position; stage < count(decisions.staging); stage += positions_) {
    Profile& profile = profiles_.emplace_back(Profile{.kept = {MemoryBreakdown()}});
    for_each_run(ledger, decisions.staging[stage], [&](const BlockRun& run) {
      for (int repeat = 0; repeat < run.repeats; ++repeat) {
        const MemoryBreakdown before = profile.kept.back();
        profile.peaks.push_back(before + peak_in(run, 0));
        profile.kept.push_back(before + run.cost->memory.footprints[run.recompute].kept);
      }
    });
    profile.fullest = static_cast<int>(std::ranges::max_element(profile.peaks, {}, total) -
                                       profile.peaks.begin());
  }
}

void MemoryCurve::follow(const Turn& turn, const TurnShape& shape, double begin) {
  const Profile& profile = profiles_[turn.stage / positions_];
  // The blocks of a turn that is shorter than a period would be thinned away.
  const bool by_block = shape.seconds > period_;
  note(begin, held_);
  if (turn.is_forward) {
    for (int block = by_block ? 0 : count(shape.work) - 1; block < count(shape.work); ++block) {
      note(begin + shape.work[block].end, held_ + profile.kept[block + 1]);
    }
    held_ = held_ + profile.kept.back();
    return;
  }
  held_ = held_ + (profile.kept.back() * -1);
  const int last = count(shape.work) - 1;
  const int highest = by_block ? last : profile.fullest;
  for (int block = highest; block >= (by_block ? 0 : highest); --block) {
    note(begin + shape.work[last - block].begin, held_ + profile.peaks[block]);
  }
  note(begin + shape.work.back().end, held_);
}

std::vector<HeldMemory> MemoryCurve::points(double end) && {
  end_period();
  points_.push_back({end, held_});
  return std::move(points_);
}

void MemoryCurve::note(double seconds, const MemoryBreakdown& memory) {
  if (seconds >= period_end_) {
    end_period();
    least_ = most_ = {seconds, memory};
    period_end_ = seconds + period_;
  } else if (total(memory) > total(most_.memory)) {
    most_ = {seconds, memory};
  } else if (total(memory) < total(least_.memory)) {
    least_ = {seconds, memory};
  }
}

void MemoryCurve::end_period() {
  const bool falls = most_.seconds < least_.seconds;
  for (const HeldMemory* point : {falls ? &most_ : &least_, falls ? &least_ : &most_}) {
    if (points_.empty() || points_.back().seconds < point->seconds ||
        points_.back().memory != point->memory) {
      points_.push_back(*point);
    }
  }
}

}  // namespace shardplan
