#include "planner/search/recomputation.h"

#include <algorithm>
#include <ranges>

namespace shardplan {
namespace {

// Moving a stretch's repeats, one at a time, up to a stronger kind of recomputation.
struct Rung {
  Stretch* stretch = nullptr;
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

// Selective recomputation is a rung only where it is cheaper by the byte than full.
void add_rungs(std::vector<Rung>& ladder, const BlockCost& cost, Stretch& stretch) {
  std::optional<Rung> selective = rung_between(cost, Recompute::kNone, Recompute::kSelective);
  std::optional<Rung> full = rung_between(cost, Recompute::kNone, Recompute::kFull);
  if (selective && full && selective->seconds_per_byte >= full->seconds_per_byte) selective.reset();
  if (selective) full = rung_between(cost, Recompute::kSelective, Recompute::kFull);
  for (std::optional<Rung> rung : {selective, full}) {
    if (!rung) continue;
    rung->stretch = &stretch;
    ladder.push_back(*rung);
  }
}

void climb(const std::vector<Rung>& ladder, int moves) {
  for (const Rung& rung : ladder) rung.stretch->full = rung.stretch->selective = 0;
  for (const Rung& rung : ladder) {
    Stretch& stretch = *rung.stretch;
    const int taken = std::min(moves, stretch.repeats);
    moves -= taken;
    if (rung.recompute == Recompute::kFull) {
      stretch.full = taken;
      stretch.selective = std::max(0, stretch.selective - taken);
    } else {
      stretch.selective = std::max(0, taken - stretch.full);
    }
  }
}

void recompute_leading(const Model& model, Staging& staging, int layers) {
  for (std::vector<Stretch>& stage : staging) {
    int left = layers;
    for (Stretch& stretch : stage) {
      stretch.full = is_recomputable(model, stretch.segment) ? std::min(left, stretch.repeats) : 0;
      stretch.selective = 0;
      left -= stretch.full;
    }
  }
}

}  // namespace

bool recompute_to_fit(const Setting& setting, const Ledger& ledger, Staging& staging,
                      int position) {
  std::vector<Rung> ladder;
  for (int64_t stage = position; stage < count(staging); stage += setting.mesh.pp) {
    for (Stretch& stretch : staging[stage]) {
      if (!is_recomputable(setting.model, stretch.segment)) continue;
      add_rungs(ladder, ledger.segments[stretch.segment].later, stretch);
    }
  }
  std::ranges::stable_sort(ladder, {}, &Rung::seconds_per_byte);
  const auto overflows = [&](int moves) {
    climb(ladder, moves);
    return total(peak_memory(setting, ledger, staging, position)) > memory_limit(setting.job);
  };
  int most = 0;
  for (const Rung& rung : ladder) most += rung.stretch->repeats;
  if (!overflows(0)) return true;
  if (overflows(most)) return false;
  const auto moves = std::views::iota(0, most + 1);
  climb(ladder, *std::ranges::partition_point(moves, overflows));
  return true;
}

void recompute_leading_to_fit(const Setting& setting, const Ledger& ledger, Staging& staging) {
  const auto overflows = [&](int layers) {
    recompute_leading(setting.model, staging, layers);
    return std::ranges::any_of(
        std::views::iota(0, static_cast<int>(setting.mesh.pp)), [&](int position) {
          return total(peak_memory(setting, ledger, staging, position)) > memory_limit(setting.job);
        });
  };
  const auto layers = std::views::iota(0, layer_count(setting.model));
  const auto least = std::ranges::partition_point(layers, overflows) - layers.begin();
  recompute_leading(setting.model, staging, static_cast<int>(least));
}

}  // namespace shardplan
