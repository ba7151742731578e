// A region's buffers as rigid shapes, which is all that the searches know.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "planner/placement/buffers/problem.h"

namespace shardplan::buffers {

// The bytes [bottom, top) of a block are in use over the sections [first, last).
struct Piece {
  int first = 0;
  int last = 0;
  int64_t bottom = 0;
  int64_t top = 0;
};

// Buffers that aliases and adjacency tie together. Most often it is one buffer, in one piece.
struct Block {
  std::vector<Piece> pieces;  // no two overlap
  int first = 0;
  int last = 0;
  int64_t size = 0;
  int64_t alignment = 1;
  int64_t remainder = 0;  // of its offset, divided by the alignment
  std::optional<int64_t> fixed;
  std::optional<int64_t> hint;

  // The lowest aligned offset from `offset` up.
  int64_t aligned(int64_t offset) const {
    if (alignment == 1) return offset;
    return offset + ((((remainder - offset) % alignment) + alignment) % alignment);
  }

  // It uses all of its bytes for all of its life.
  bool is_solid() const {
    return pieces.empty() ||
           (pieces.size() == 1 && pieces.front().bottom == 0 && pieces.front().top == size);
  }
};

// Time is cut into sections, one for each largest set of pieces that live together.
struct Region {
  std::vector<Block> blocks;
  int sections = 0;
};

using Offsets = std::vector<int64_t>;  // one for each block of a region

enum class Verdict : uint8_t { kOpen, kFits, kImpossible };

// Where a buffer lies in a block of its region.
struct Seat {
  int block = 0;
  int64_t offset = 0;
};

struct Regions {
  Region arena;
  Region variables;
  std::vector<Seat> seats;  // one for each buffer
};

// Takes a checked problem. Throws BadInput if links, alignments and fixed offsets contradict.
Regions regions_of(const BufferProblem& problem, const std::stop_token& stop);

int64_t size_of(const Region& region, std::span<const int64_t> offsets);

// The bytes in use in each section.
std::vector<int64_t> section_loads(const Region& region);

// The most bytes in use at one time.
int64_t live_load(const Region& region);

// The live load, raised for padding, for fixed offsets and to the largest block.
int64_t least_size(const Region& region);

// A divisor of every offset and size, in any layout where no block could lie lower.
int64_t grain_of(const Region& region);

// A divisor of the address at which any piece begins.
int64_t start_grain_of(const Region& region);

// Some of a region's blocks, as a region of their own.
struct Part {
  Region region;
  std::vector<int> blocks;  // their numbers in the whole
};

// They share no time. Each has its blocks in order of their first sections. A block that is never
// in use is in none.
std::vector<Part> independent_parts(const Region& region);

// The bounding boxes of the chosen blocks of a part, over as few sections as tell them apart.
Part boxes_of(const Region& region, const std::vector<bool>& is_chosen);

}  // namespace shardplan::buffers
