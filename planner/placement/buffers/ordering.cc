#include "planner/placement/buffers/ordering.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/arithmetic.h"

namespace shardplan::buffers {
namespace {

// Large alignments can make a circle of rules take very many laps to show itself.
constexpr size_t kMostPushes = 1 << 18;

int64_t period_of(const Region& region) {
  int64_t period = 1;
  for (const Block& block : region.blocks) {
    period = std::lcm(period, block.alignment);
    if (period > kMostBufferAlignment) return std::numeric_limits<int64_t>::max();
  }
  return period;
}

}  // namespace

OrderingSearch::OrderingSearch(const Region& region, int64_t capacity, Effort& effort)
    : region_(region),
      capacity_(capacity),
      period_(period_of(region)),
      effort_(effort),
      rules_(region.blocks.size()) {
  offsets_.reserve(region.blocks.size());
  for (const Block& block : region.blocks) {
    for (const Piece& piece : block.pieces) pieces_.push_back({piece, count(offsets_)});
    offsets_.push_back(block.fixed.value_or(block.remainder));
    holds_ = holds_ && offsets_.back() + block.size <= capacity;
  }
  std::ranges::stable_sort(pieces_, {}, [](const Owned& one) { return one.piece.first; });
}

bool OrderingSearch::can_go_on() { return trail_.size() < kMostPushes && !effort_.is_over(); }

Verdict OrderingSearch::run(int64_t work) {
  const int64_t start = effort_.spent();
  while (effort_.spent() - start < work && can_go_on()) {
    if (holds_) {
      const std::optional<Choice> choice = lowest_overlap();
      if (!choice) return Verdict::kFits;
      choices_.push_back(*choice);
    } else if (!back_up()) {
      return Verdict::kImpossible;
    }
    holds_ = impose(choices_.back().taken);
  }
  return Verdict::kOpen;
}

std::optional<OrderingSearch::Choice> OrderingSearch::lowest_overlap() {
  std::optional<Choice> choice;
  int64_t lowest = std::numeric_limits<int64_t>::max();
  for (auto one = pieces_.begin(); one != pieces_.end(); ++one) {
    auto other = one + 1;
    for (; other != pieces_.end() && other->piece.first < one->piece.last; ++other) {
      Rule up = {one->block, other->block, one->piece.top - other->piece.bottom};
      Rule down = {other->block, one->block, other->piece.top - one->piece.bottom};
      const int64_t rise = offsets_[up.low] + up.distance - offsets_[up.high];
      const int64_t fall = offsets_[down.low] + down.distance - offsets_[down.high];
      const int64_t level = std::max(offsets_[one->block] + one->piece.bottom,
                                     offsets_[other->block] + other->piece.bottom);
      if (rise <= 0 || fall <= 0 || level >= lowest) continue;
      lowest = level;
      if (other->piece.last - other->piece.first > one->piece.last - one->piece.first) {
        std::swap(up, down);
      }
      choice = {up, down, trail_.size()};
    }
    effort_.spend(5 + (3 * (other - one)));
  }
  return choice;
}

bool OrderingSearch::impose(const Rule& rule) {
  rules_[rule.low].push_back(rule);
  std::vector<Rule> waiting = {rule};
  const int64_t start = offsets_[rule.low];
  while (!waiting.empty() && can_go_on()) {
    const Rule next = waiting.back();
    waiting.pop_back();
    effort_.spend(10);
    const Block& block = region_.blocks[next.high];
    const int64_t offset = block.aligned(offsets_[next.low] + next.distance);
    if (offset <= offsets_[next.high]) continue;
    if (block.fixed || offset + block.size > capacity_) return false;
    // A circle of rules that has pushed a block up by a whole period will do so for ever.
    if (next.high == rule.low && offset - start >= period_) return false;
    trail_.emplace_back(next.high, std::exchange(offsets_[next.high], offset));
    waiting.insert(waiting.end(), rules_[next.high].begin(), rules_[next.high].end());
  }
  return true;
}

// Takes back choices, until one has another way to go.
bool OrderingSearch::back_up() {
  for (; !choices_.empty(); choices_.pop_back()) {
    Choice& choice = choices_.back();
    for (; trail_.size() > choice.mark; trail_.pop_back()) {
      offsets_[trail_.back().first] = trail_.back().second;
    }
    rules_[choice.taken.low].pop_back();
    if (choice.other) {
      choice = {*choice.other, std::nullopt, choice.mark};
      return true;
    }
  }
  return false;
}

}  // namespace shardplan::buffers
