#include "planner/placement/buffers/packing.h"

#include <algorithm>
#include <array>
#include <memory>
#include <queue>

#include "base/arithmetic.h"
#include "base/hash.h"
#include "planner/placement/buffers/attempt.h"
#include "planner/placement/buffers/first_fit.h"

namespace shardplan::buffers {
namespace {

constexpr std::array kOrders = {Order::kLongest, Order::kLargest, Order::kLargestArea,
                                Order::kEarliest, Order::kLatest};

constexpr int64_t kFirstTurnWorkPerBlock = 2'000;
constexpr int64_t kLongestTurnWork = int64_t{1} << 40;

// The best layout of one part so far, and the ways to a better one.
class PartPacker {
 public:
  PartPacker(const Region& region, uint64_t seed, Effort& effort)
      : region_(region),
        grain_(grain_of(region)),
        random_(seed),
        effort_(effort),
        turn_work_(kFirstTurnWorkPerBlock * count(region.blocks)) {}

  int64_t size() const { return size_; }
  int64_t lower_bound() const { return lower_bound_; }
  const Offsets& offsets() const { return offsets_; }

  // The first order is tried whatever the effort.
  void try_orders(int64_t goal) {
    const bool has_hints = std::ranges::any_of(
        region_.blocks, [](const Block& block) { return block.hint.has_value(); });
    if (has_hints)
      try_order(blocks_in_order(region_, kOrders.front()), hinted_offsets(region_, effort_));
    for (const Order order : kOrders) {
      if (size_ <= goal || (!offsets_.empty() && effort_.is_over())) return;
      const bool has_skipped_holes =
          try_order(blocks_in_order(region_, order), fixed_offsets(region_));
      // Where thousands of blocks live at once, the skipped holes matter more than the order.
      if (has_skipped_holes && size_ - goal > goal / 8 && !effort_.is_over()) {
        try_order(blocks_in_order(region_, order), fixed_offsets(region_), Probing::kThorough);
      }
    }
  }

  // One turn of each search. With `wants_less`, sizes above the goal are worth finding too.
  void take_turn(int64_t goal, bool wants_less) {
    turn_work_ = std::min(turn_work_ + (turn_work_ / 4), kLongestTurnWork);
    if (!at_goal_ || at_goal_->size() != goal) at_goal_ = attempt(goal);
    if (go_on(*at_goal_, turn_work_) != Verdict::kOpen) return;
    promote(goal, wants_less ? turn_work_ : turn_work_ / 8);
    if (wants_less && size_ > goal + grain_) step_down(goal);
  }

 private:
  std::unique_ptr<Attempt> attempt(int64_t size) {
    return std::make_unique<Attempt>(region_, experience_, size, draw(), effort_);
  }

  uint64_t draw() { return random_ = mix(mix(random_, 1), 2); }

  void offer(const Offsets& offsets) {
    const int64_t size = size_of(region_, offsets);
    if (size >= size_) return;
    size_ = size;
    offsets_ = offsets;
  }

  Verdict go_on(Attempt& attempt, int64_t work) {
    const Verdict verdict = attempt.run(work);
    if (!attempt.offsets().empty()) offer(attempt.offsets());
    if (verdict == Verdict::kImpossible) {
      lower_bound_ = std::max(lower_bound_, ((attempt.size() / grain_) + 1) * grain_);
    }
    return verdict;
  }

  // Says whether it skipped holes.
  bool try_order(std::vector<int> order, Offsets given, Probing probing = Probing::kQuick) {
    Fit fit = first_fit(region_, order, std::move(given), probing, effort_);
    if (size_of(region_, fit.offsets) < size_) {
      offer(fit.offsets);
      order_ = std::move(order);
      ordered_ = std::move(fit.offsets);
    }
    return fit.has_skipped_holes;
  }

  // Runs the heuristic again and again, each time with the blocks that ended too high moved
  // forward.
  void promote(int64_t goal, int64_t work) {
    for (promoting_work_ += work; promoting_work_ > 0 && size_ > goal && !effort_.is_over();) {
      const int64_t start = effort_.spent();
      const int64_t size = size_of(region_, ordered_);
      const int64_t line =
          size - 1 - static_cast<int64_t>(draw() % static_cast<uint64_t>(size - goal));
      std::vector<std::pair<uint64_t, int>> places;
      places.reserve(order_.size());
      for (const int block : order_) {
        const uint64_t place = places.size() + 1;
        const bool is_too_high = ordered_[block] + region_.blocks[block].size > line;
        places.emplace_back(is_too_high ? draw() % place : place, block);
      }
      std::ranges::stable_sort(places, {}, &std::pair<uint64_t, int>::first);
      std::vector<int> order;
      order.reserve(places.size());
      for (const auto& [place, block] : places) order.push_back(block);
      Offsets offsets = first_fit(region_, order, fixed_offsets(region_), effort_);
      offer(offsets);
      if (size_of(region_, offsets) <= size) {
        order_ = std::move(order);
        ordered_ = std::move(offsets);
      }
      promoting_work_ -= effort_.spent() - start;
    }
  }

  // Aims between the goal and the best size: nearer the best after a failure.
  void step_down(int64_t goal) {
    const int64_t steps = (size_ - goal) / grain_;
    if ((steps >> caution_) == 0 || caution_ > 4) caution_ = 1;
    const int64_t size = size_ - (std::max<int64_t>(steps >> caution_, 1) * grain_);
    if (go_on(*attempt(size), turn_work_) == Verdict::kOpen) ++caution_;
  }

  const Region& region_;
  int64_t grain_;
  uint64_t random_;
  Effort& effort_;
  int64_t turn_work_;
  Offsets offsets_;
  int64_t size_ = std::numeric_limits<int64_t>::max();
  int64_t lower_bound_ = 0;

  Experience experience_;
  std::unique_ptr<Attempt> at_goal_;
  int caution_ = 1;
  std::vector<int> order_;
  Offsets ordered_;  // what that order gives
  int64_t promoting_work_ = 0;
};

}  // namespace

Packing pack(const Region& region, std::optional<int64_t> capacity, uint64_t seed, Effort& effort) {
  Packing packing = {.lower_bound = least_size(region)};
  const auto goal = [&] { return std::max(packing.lower_bound, capacity.value_or(0)); };
  const std::vector<Part> parts = independent_parts(region);
  std::vector<PartPacker> packers;
  packers.reserve(parts.size());
  std::priority_queue<std::pair<int64_t, int>> largest;
  for (const Part& part : parts) {
    packers.emplace_back(part.region, seed, effort).try_orders(goal());
    largest.emplace(packers.back().size(), count(packers) - 1);
  }
  packing.heuristic_size = std::max(packing.lower_bound, largest.empty() ? 0 : largest.top().first);

  while (!largest.empty() && largest.top().first > goal() && !effort.is_over() &&
         goal() <= capacity.value_or(goal())) {
    const int part = largest.top().second;
    largest.pop();
    packers[part].take_turn(goal(), !capacity);
    packing.lower_bound = std::max(packing.lower_bound, packers[part].lower_bound());
    largest.emplace(packers[part].size(), part);
  }

  packing.offsets.reserve(region.blocks.size());
  for (const Block& block : region.blocks) {
    packing.offsets.push_back(block.fixed.value_or(block.remainder));
  }
  for (int part = 0; part < count(parts); ++part) {
    for (int block = 0; block < count(parts[part].blocks); ++block) {
      packing.offsets[parts[part].blocks[block]] = packers[part].offsets()[block];
    }
  }
  packing.size = size_of(region, packing.offsets);
  return packing;
}

}  // namespace shardplan::buffers
