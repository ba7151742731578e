#include "planner/placement/buffers/blocks.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace shardplan::buffers {
namespace {

// With each piece's size rounded up to `grain`.
std::vector<int64_t> padded_loads(const Region& region, int64_t grain) {
  std::vector<int64_t> rise(region.sections + 1);
  for (const Block& block : region.blocks) {
    for (const Piece& piece : block.pieces) {
      const int64_t size = ceil_div(piece.top - piece.bottom, grain) * grain;
      rise[piece.first] += size;
      rise[piece.last] -= size;
    }
  }
  std::partial_sum(rise.begin(), rise.end(), rise.begin());
  return rise;
}

// Every piece of a section but its highest is followed by its padding.
int64_t padded_peak(const Region& region, int64_t grain) {
  const std::vector<int64_t> loads = padded_loads(region, grain);
  const auto peak = std::ranges::max_element(loads) - loads.begin();
  int64_t most_padding = 0;
  for (const Block& block : region.blocks) {
    for (const Piece& piece : block.pieces) {
      if (peak < piece.first || peak >= piece.last) continue;
      most_padding = std::max(most_padding, (grain - ((piece.top - piece.bottom) % grain)) % grain);
    }
  }
  return loads[peak] - most_padding;
}

}  // namespace

int64_t size_of(const Region& region, std::span<const int64_t> offsets) {
  int64_t size = 0;
  for (int block = 0; block < count(region.blocks); ++block) {
    size = std::max(size, offsets[block] + region.blocks[block].size);
  }
  return size;
}

std::vector<int64_t> section_loads(const Region& region) { return padded_loads(region, 1); }

int64_t live_load(const Region& region) { return std::ranges::max(section_loads(region)); }

int64_t least_size(const Region& region) {
  int64_t least = std::max(live_load(region), padded_peak(region, start_grain_of(region)));
  for (const Block& block : region.blocks) {
    least = std::max(least, block.fixed.value_or(block.remainder) + block.size);
  }
  return least;
}

int64_t grain_of(const Region& region) {
  int64_t grain = 0;
  for (const Block& block : region.blocks) {
    grain = std::gcd(grain, std::gcd(block.size, block.fixed.value_or(block.remainder)));
    for (const Piece& piece : block.pieces) {
      grain = std::gcd(grain, std::gcd(piece.bottom, piece.top));
    }
  }
  const auto keeps_grain = [&](const Block& block) {
    return grain % block.alignment == 0 || block.alignment % grain == 0;
  };
  return grain > 0 && std::ranges::all_of(region.blocks, keeps_grain) ? grain : 1;
}

int64_t start_grain_of(const Region& region) {
  int64_t grain = 0;
  for (const Block& block : region.blocks) {
    for (const Piece& piece : block.pieces) {
      grain = std::gcd(grain, std::gcd(block.alignment, block.remainder + piece.bottom));
    }
  }
  return std::max<int64_t>(grain, 1);
}

std::vector<Part> independent_parts(const Region& region) {
  std::vector<int> order(region.blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int block) { return region.blocks[block].first; });
  std::vector<Part> parts;
  int origin = 0;
  for (const int number : order) {
    Block block = region.blocks[number];
    if (block.pieces.empty()) continue;
    if (parts.empty() || block.first >= origin + parts.back().region.sections) {
      parts.emplace_back();
      origin = block.first;
    }
    block.first -= origin;
    block.last -= origin;
    for (Piece& piece : block.pieces) {
      piece.first -= origin;
      piece.last -= origin;
    }
    Part& part = parts.back();
    part.region.sections = std::max(part.region.sections, block.last);
    part.region.blocks.push_back(std::move(block));
    part.blocks.push_back(number);
  }
  return parts;
}

Part boxes_of(const Region& region, const std::vector<bool>& is_chosen) {
  std::vector<bool> has_start(region.sections);
  std::vector<bool> has_end(region.sections + 1);
  Part part;
  for (int number = 0; number < count(region.blocks); ++number) {
    if (!is_chosen[number]) continue;
    part.blocks.push_back(number);
    has_start[region.blocks[number].first] = true;
    has_end[region.blocks[number].last] = true;
  }
  std::vector<int> sections_up_to(region.sections);
  bool has_ended = true;
  for (int section = 0; section < region.sections; ++section) {
    has_ended = has_ended || has_end[section];
    if (has_start[section] && std::exchange(has_ended, false)) ++part.region.sections;
    sections_up_to[section] = part.region.sections;
  }
  part.region.blocks.reserve(part.blocks.size());
  for (const int number : part.blocks) {
    Block& block = part.region.blocks.emplace_back(region.blocks[number]);
    block.first = sections_up_to[block.first] - 1;
    block.last = sections_up_to[block.last - 1];
    block.pieces = {{block.first, block.last, 0, block.size}};
  }
  return part;
}

}  // namespace shardplan::buffers
