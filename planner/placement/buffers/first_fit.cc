#include "planner/placement/buffers/first_fit.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

#include "base/arithmetic.h"

namespace shardplan::buffers {
namespace {

// What looking for holes may cost: so much for each block, and a sum shared by them all.
constexpr int64_t kProbesPerBlock = 200;
constexpr int64_t kSharedProbes = 100'000'000;

struct Range {
  int64_t begin = 0;
  int64_t end = 0;
};

using Ranges = std::vector<Range>;  // rising, and no two touch

void add_range(Ranges& ranges, Range range) {
  const auto from = std::ranges::lower_bound(ranges, range.begin, {}, &Range::end);
  auto to = from;
  while (to != ranges.end() && to->begin <= range.end) ++to;
  if (from == to) {
    ranges.insert(from, range);
    return;
  }
  *from = {std::min(from->begin, range.begin), std::max((to - 1)->end, range.end)};
  ranges.erase(from + 1, to);
}

// The bytes that are taken, in a segment tree over the sections.
class Occupancy {
 public:
  Occupancy(const Region& region, const Offsets& offsets, Effort& effort)
      : leaves_(std::bit_ceil(static_cast<unsigned>(region.sections))),
        grain_(start_grain_of(region)),
        probes_per_block_(kProbesPerBlock + (kSharedProbes / count(region.blocks))),
        nodes_(size_t{2} * leaves_),
        effort_(effort) {
    for (int block = 0; block < count(offsets); ++block) {
      if (offsets[block] != kUnplaced) take(region.blocks[block], offsets[block]);
    }
  }

  bool has_skipped_holes() const { return has_skipped_holes_; }

  // In place of what was granted so far, and of the shared sum.
  void grant_probes(int64_t probes) {
    probes_left_ = 0;
    probes_per_block_ = probes;
  }

  void take(const Block& block, int64_t offset) {
    for (const Piece& piece : block.pieces) {
      // With the padding that nothing can use, ranges join and stay few.
      const Range range = {offset + piece.bottom, ceil_div(offset + piece.top, grain_) * grain_};
      visit(piece, [&](Node& node, bool is_inside) {
        if (is_inside) add_range(node.throughout, range);
        add_range(node.sometime, range);
      });
    }
  }

  // An offset from `offset` up where the block fits, which is the lowest unless that is costly.
  int64_t free_offset(const Block& block, int64_t offset) {
    find_obstacles(block);
    probes_left_ += probes_per_block_;
    const int64_t before = probes_left_;
    offset = block.aligned(offset);
    for (int64_t tried = -1; tried != offset;) {
      tried = offset;
      for (Obstacles& obstacles : obstacles_) offset = pass(obstacles, block, offset);
      probes_left_ -= count(obstacles_);
      if (probes_left_ < 0 && tried != offset) tried = offset = above_all(block, offset);
    }
    has_skipped_holes_ = has_skipped_holes_ || probes_left_ < 0;
    effort_.spend(3 * (before - probes_left_));
    return offset;
  }

 private:
  struct Node {
    Ranges throughout;  // by pieces that span this node and not its parent
    Ranges sometime;    // by those, and by all pieces of its descendants
  };
  // The ranges that one piece has yet to pass.
  struct Obstacles {
    std::span<const Range> ranges;
    int64_t bottom = 0;
    int64_t top = 0;
  };

  // The largest nodes inside the piece's sections, and their ancestors.
  template <typename Visit>
  void visit(const Piece& piece, const Visit& on_node) {
    const unsigned first = leaves_ + piece.first;
    const unsigned last = leaves_ + piece.last;
    int visited = 0;
    for (unsigned from = first, to = last; from < to; from /= 2, to /= 2, ++visited) {
      if (from % 2 == 1) on_node(nodes_[from++], true);
      if (to % 2 == 1) on_node(nodes_[--to], true);
    }
    for (unsigned width = 2; width <= leaves_; width *= 2, ++visited) {
      const bool is_cut = (first & (width - 1)) != 0;
      const int shift = std::countr_zero(width);
      if (is_cut) on_node(nodes_[first >> shift], false);
      if ((last & (width - 1)) != 0 && (!is_cut || first >> shift != last >> shift)) {
        on_node(nodes_[last >> shift], false);
      }
    }
    effort_.spend(int64_t{35} * visited);
  }

  void find_obstacles(const Block& block) {
    obstacles_.clear();
    for (const Piece& piece : block.pieces) {
      visit(piece, [&](const Node& node, bool is_inside) {
        const Ranges& ranges = is_inside ? node.sometime : node.throughout;
        if (!ranges.empty()) obstacles_.push_back({ranges, piece.bottom, piece.top});
      });
    }
  }

  int64_t pass(Obstacles& obstacles, const Block& block, int64_t offset) {
    std::span<const Range>& ranges = obstacles.ranges;
    while (!ranges.empty() && ranges.front().begin < offset + obstacles.top && probes_left_ >= 0) {
      offset = block.aligned(std::max(offset, ranges.front().end - obstacles.bottom));
      ranges = ranges.subspan(1);
      --probes_left_;
    }
    // One that has not been passed must not look free.
    const bool is_met = !ranges.empty() && ranges.front().begin < offset + obstacles.top;
    return is_met ? block.aligned(std::max(offset, ranges.back().end - obstacles.bottom)) : offset;
  }

  int64_t above_all(const Block& block, int64_t offset) const {
    for (const Obstacles& one : obstacles_) {
      if (!one.ranges.empty()) offset = std::max(offset, one.ranges.back().end - one.bottom);
    }
    return block.aligned(offset);
  }

  unsigned leaves_;
  int64_t grain_;
  int64_t probes_per_block_;
  int64_t probes_left_ = 0;
  bool has_skipped_holes_ = false;
  std::vector<Node> nodes_;
  std::vector<Obstacles> obstacles_;
  Effort& effort_;
};

std::pair<double, double> urgency(const Block& block, Order order) {
  const double length = block.last - block.first;
  const auto size = static_cast<double>(block.size);
  switch (order) {
    case Order::kLongest:
      return {length, size};
    case Order::kLargest:
      return {size, length};
    case Order::kLargestArea:
      return {size * length, length};
    case Order::kEarliest:
      return {-block.first, length};
    case Order::kLatest:
      return {block.last, length};
  }
  return {};
}

}  // namespace

std::vector<int> blocks_in_order(const Region& region, Order order) {
  std::vector<std::pair<double, double>> keys;
  keys.reserve(region.blocks.size());
  for (const Block& block : region.blocks) keys.push_back(urgency(block, order));
  std::vector<int> blocks(keys.size());
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::stable_sort(blocks, std::greater(), [&](int block) { return keys[block]; });
  return blocks;
}

Offsets fixed_offsets(const Region& region) {
  Offsets offsets;
  offsets.reserve(region.blocks.size());
  for (const Block& block : region.blocks) offsets.push_back(block.fixed.value_or(kUnplaced));
  return offsets;
}

Offsets hinted_offsets(const Region& region, Effort& effort) {
  Offsets offsets = fixed_offsets(region);
  Occupancy occupancy(region, offsets, effort);
  for (int number = 0; number < count(offsets); ++number) {
    const Block& block = region.blocks[number];
    if (block.fixed || !block.hint || occupancy.free_offset(block, *block.hint) != *block.hint) {
      continue;
    }
    offsets[number] = *block.hint;
    occupancy.take(block, offsets[number]);
  }
  return offsets;
}

Offsets first_fit(const Region& region, std::span<const int> order, Offsets offsets,
                  Effort& effort) {
  return first_fit(region, order, std::move(offsets), Probing::kQuick, effort).offsets;
}

Fit first_fit(const Region& region, std::span<const int> order, Offsets offsets, Probing probing,
              Effort& effort) {
  Occupancy occupancy(region, offsets, effort);
  for (const int block : order) {
    if (offsets[block] != kUnplaced) continue;
    if (probing == Probing::kThorough) {
      occupancy.grant_probes(effort.is_over() ? kProbesPerBlock : kSharedProbes);
    }
    offsets[block] = occupancy.free_offset(region.blocks[block], 0);
    occupancy.take(region.blocks[block], offsets[block]);
  }
  return {std::move(offsets), occupancy.has_skipped_holes()};
}

}  // namespace shardplan::buffers
