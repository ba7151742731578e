#include "planner/placement/buffers/attempt.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace shardplan::buffers {
namespace {

// A search takes time in the square of these just to reach its first layout.
constexpr int kMostStackedBlocks = 10'000;
constexpr int kMostOrderedPieces = 300;

constexpr int kFewestBlocksForCore = 600;

int pieces_in(const Region& region) {
  int pieces = 0;
  for (const Block& block : region.blocks) pieces += count(block.pieces);
  return pieces;
}

}  // namespace

Attempt::Attempt(const Region& region, Experience& experience, int64_t size, uint64_t seed,
                 Effort& effort)
    : size_(size), is_solid_(std::ranges::all_of(region.blocks, &Block::is_solid)) {
  const int blocks = count(region.blocks);
  effort.spend(int64_t{50} * blocks);
  if (blocks >= kFewestBlocksForCore) {
    core_.emplace(region, experience.is_in_core, size, seed, effort);
  }
  if (blocks > kMostStackedBlocks) return;
  stacking_.emplace(region, size, seed, effort);
  if (!experience.glued) experience.glued = glue(region);
  if (count(experience.glued->region.blocks) < blocks) {
    glued_.emplace(*experience.glued, size, seed, effort);
  }
  if (!is_solid_ && pieces_in(region) <= kMostOrderedPieces)
    ordering_.emplace(region, size, effort);
}

template <typename Search>
Verdict Attempt::run(std::optional<Search>& search, int64_t work, bool can_refute) {
  if (!search) return Verdict::kOpen;
  const Verdict verdict = search->run(work);
  if (verdict == Verdict::kFits) offsets_ = search->offsets();
  if (verdict != Verdict::kImpossible || can_refute) return verdict;
  search.reset();
  return Verdict::kOpen;
}

Verdict Attempt::run(int64_t work) {
  Verdict verdict = run(core_, 2 * work, is_solid_);
  if (core_) offsets_ = core_->offsets();
  if (verdict == Verdict::kOpen) verdict = run(glued_, work / 2, /*can_refute=*/false);
  if (verdict == Verdict::kOpen) verdict = run(stacking_, work, is_solid_);
  if (verdict == Verdict::kOpen) verdict = run(ordering_, work, /*can_refute=*/true);
  return verdict;
}

}  // namespace shardplan::buffers
