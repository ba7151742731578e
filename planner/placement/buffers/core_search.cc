#include "planner/placement/buffers/core_search.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "planner/placement/buffers/first_fit.h"
namespace shardplan::buffers {

CoreSearch::CoreSearch(const Region& region, std::vector<bool>& is_in_core, int64_t capacity,
                       uint64_t seed, Effort& effort)
    : region_(region),
      is_in_core_(is_in_core),
      capacity_(capacity),
      seed_(seed),
      effort_(effort),
      order_(blocks_in_order(region, Order::kLargest)) {
  const std::vector<int64_t> loads = section_loads(region);
  const auto peak = std::ranges::max_element(loads) - loads.begin();
  is_in_core_.resize(region.blocks.size());
  for (int number = 0; number < count(region.blocks); ++number) {
    const Block& block = region.blocks[number];
    if (block.fixed || (block.first <= peak && peak < block.last)) is_in_core_[number] = true;
  }
  begin_round();
}

void CoreSearch::begin_round() {
  effort_.spend(int64_t{20} * count(region_.blocks));
  search_.reset();
  core_ = boxes_of(region_, is_in_core_);
  search_.emplace(core_.region, capacity_, seed_++, effort_);
}

Verdict CoreSearch::run(int64_t work) {
  for (credit_ += work; credit_ > 0 && search_ && !effort_.is_over();) {
    const int64_t start = effort_.spent();
    const Verdict verdict = search_->run(credit_);
    if (verdict == Verdict::kImpossible) return verdict;
    if (verdict == Verdict::kFits) {
      if (complete(search_->offsets())) return verdict;
      begin_round();
    }
    credit_ -= effort_.spent() - start;
  }
  return Verdict::kOpen;
}

bool CoreSearch::complete(const Offsets& of_core) {
  Offsets offsets(region_.blocks.size(), kUnplaced);
  for (int block = 0; block < count(of_core); ++block)
    offsets[core_.blocks[block]] = of_core[block];
  offsets = first_fit(region_, order_, std::move(offsets), effort_);
  for (int block = 0; block < count(offsets); ++block) {
    if (offsets[block] + region_.blocks[block].size > capacity_) is_in_core_[block] = true;
  }
  const int64_t size = size_of(region_, offsets);
  if (best_.empty() || size < size_of(region_, best_)) best_ = std::move(offsets);
  return size <= capacity_;
}

}  // namespace shardplan::buffers
