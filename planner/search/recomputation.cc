#include "planner/search/recomputation.h"

#include <algorithm>
#include <ranges>

namespace shardplan {
namespace {

// Moving a segment's repeats, one at a time, up to a stronger kind of recomputation.
struct Rung {
  int segment = 0;
  int repeats = 0;
  Recompute recompute = Recompute::kFull;
  double seconds_per_byte = 0;
};

std::optional<Rung> rung_between(const BlockCost& cost, Recompute from, Recompute to) {
  const int64_t freed =
      total(cost.memory.footprints[from].kept) - total(cost.memory.footprints[to].kept);
  if (freed <= 0) return std::nullopt;
  const double seconds = cost.again[to] - cost.again[from];
  return Rung{.recompute = to, .seconds_per_byte = seconds / static_cast<double>(freed)};
}

// Cheapest first. Selective recomputation is a rung only where it is cheaper by the byte than full.
std::vector<Rung> ladder_of(const Model& model, const Ledger& ledger) {
  std::vector<Rung> ladder;
  for (int segment = 0; segment < count(ledger.segments); ++segment) {
    if (!is_recomputable(model, segment)) continue;
    const BlockCost& cost = ledger.segments[segment].later;
    std::optional<Rung> selective = rung_between(cost, Recompute::kNone, Recompute::kSelective);
    std::optional<Rung> full = rung_between(cost, Recompute::kNone, Recompute::kFull);
    if (selective && full && selective->seconds_per_byte >= full->seconds_per_byte)
      selective.reset();
    if (selective) full = rung_between(cost, Recompute::kSelective, Recompute::kFull);
    for (std::optional<Rung> rung : {selective, full}) {
      if (!rung) continue;
      rung->segment = segment;
      rung->repeats = model.folded.segments[segment].repeats;
      ladder.push_back(*rung);
    }
  }
  std::ranges::stable_sort(ladder, {}, &Rung::seconds_per_byte);
  return ladder;
}

Recomputation climb(const std::vector<Rung>& ladder, int segments, int moves) {
  Recomputation recomputation(segments);
  for (const Rung& rung : ladder) {
    const int taken = std::min(moves, rung.repeats);
    moves -= taken;
    RecomputeCounts& counts = recomputation[rung.segment];
    if (rung.recompute == Recompute::kFull) {
      counts = {taken, std::max(0, counts.selective - taken)};
    } else {
      counts.selective = taken;
    }
  }
  return recomputation;
}

}  // namespace

Recomputation uniform_recomputation(const Model& model, Recompute recompute) {
  Recomputation recomputation(model.folded.segments.size());
  for (int segment = 0; segment < count(recomputation); ++segment) {
    const int repeats =
        is_recomputable(model, segment) ? model.folded.segments[segment].repeats : 0;
    recomputation[segment] = {recompute == Recompute::kFull ? repeats : 0,
                              recompute == Recompute::kSelective ? repeats : 0};
  }
  return recomputation;
}

std::optional<Recomputation> least_recomputation(const Setting& setting, const Ledger& ledger) {
  const std::vector<Rung> ladder = ladder_of(setting.model, ledger);
  const int segments = count(ledger.segments);
  const auto overflows = [&](int moves) {
    return total(peak_memory(setting, ledger, climb(ladder, segments, moves))) >
           memory_limit(setting.job);
  };
  int most = 0;
  for (const Rung& rung : ladder) most += rung.repeats;
  if (!overflows(0)) return Recomputation(segments);
  if (overflows(most)) return std::nullopt;
  const auto moves = std::views::iota(0, most + 1);
  return climb(ladder, segments, *std::ranges::partition_point(moves, overflows));
}

}  // namespace shardplan
