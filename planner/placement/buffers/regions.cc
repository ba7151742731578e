// From buffers, their links and their times to blocks and sections.
#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/text.h"
#include "planner/placement/buffers/blocks.h"

namespace shardplan::buffers {
namespace {

// Bytes of a block over a time.
using Stretch = BufferGap;

// Another buffer lies so far above this one.
struct Tie {
  int other = 0;
  int64_t distance = 0;
};

std::vector<std::vector<Tie>> ties_of(const BufferProblem& problem) {
  std::vector<std::vector<Tie>> ties(problem.buffers.size());
  const auto tie = [&](int low, int high, int64_t distance) {
    const Buffer& one = problem.buffers[low];
    const Buffer& other = problem.buffers[high];
    if (one.is_variable != other.is_variable) {
      refuse("{} and {} lie together, so both must be variables or neither", in_quotes(one.id),
             in_quotes(other.id));
    }
    ties[low].push_back({high, distance});
    ties[high].push_back({low, -distance});
  };
  for (int buffer = 0; buffer < count(ties); ++buffer) {
    if (const auto& alias = problem.buffers[buffer].alias) tie(alias->of, buffer, alias->offset);
  }
  for (const std::vector<int>& run : problem.adjacent) {
    for (int at = 1; at < count(run); ++at) {
      tie(run[at - 1], run[at], problem.buffers[run[at - 1]].size);
    }
  }
  return ties;
}

// Seats all that are tied to `start` in a block, and lists them.
std::vector<int> seat_together(const BufferProblem& problem,
                               const std::vector<std::vector<Tie>>& ties, int start, int block,
                               std::vector<Seat>& seats) {
  std::vector<int> members = {start};
  seats[start] = {block, 0};
  int64_t lowest = 0;
  for (int at = 0; at < count(members); ++at) {
    const int member = members[at];
    for (const Tie& tie : ties[member]) {
      const int64_t offset = seats[member].offset + tie.distance;
      if (seats[tie.other].block < 0) {
        seats[tie.other] = {block, offset};
        members.push_back(tie.other);
        lowest = std::min(lowest, offset);
      } else if (seats[tie.other].offset != offset) {
        refuse("aliases and adjacency put {} in two places",
               in_quotes(problem.buffers[tie.other].id));
      }
    }
  }
  for (const int member : members) seats[member].offset -= lowest;
  return members;
}

// Narrows the block's offsets to those that align the buffer at `seat`.
void align_member(Block& block, const Buffer& buffer, int64_t seat, int64_t alignment) {
  const int64_t both = std::lcm(block.alignment, alignment);
  if (both > kMostBufferAlignment) {
    refuse("the alignments that apply to {} multiply past the limit of {}", in_quotes(buffer.id),
           kMostBufferAlignment);
  }
  if ((block.remainder + seat) % std::gcd(block.alignment, alignment) != 0) {
    refuse("{} cannot be aligned to {} bytes, given the buffers that it lies with",
           in_quotes(buffer.id), alignment);
  }
  const Block wanted = {.alignment = alignment,
                        .remainder = (alignment - (seat % alignment)) % alignment};
  int64_t offset = block.remainder;
  while (wanted.aligned(offset) != offset) offset = block.aligned(wanted.aligned(offset));
  block.remainder = offset;
  block.alignment = both;
}

void fix_member(Block& block, const Buffer& buffer, int64_t seat) {
  if (buffer.hint && *buffer.hint >= seat && !block.hint) block.hint = *buffer.hint - seat;
  if (!buffer.offset) return;
  const int64_t offset = *buffer.offset - seat;
  if (offset < 0 || block.fixed.value_or(offset) != offset) {
    refuse("{} cannot have the offset {}, given the buffers that it lies with",
           in_quotes(buffer.id), *buffer.offset);
  }
  if (block.aligned(offset) != offset) {
    refuse("the offset {} of {} breaks an alignment to {} bytes", *buffer.offset,
           in_quotes(buffer.id), block.alignment);
  }
  block.fixed = offset;
}

// The same bytes and times with no overlap, and joined where two make one box.
std::vector<Stretch> without_overlap(std::vector<Stretch> stretches) {
  if (stretches.size() < 2) return stretches;
  // Taken in order of time, a stretch adds only what outlasts the last use of each byte.
  std::ranges::sort(stretches, {}, [](const Stretch& one) {
    return std::tuple(one.lower, -one.upper, one.begin, -one.end);
  });
  std::map<int64_t, int64_t> used_until = {{0, -kLatestBufferTime}};
  const auto cut = [&](int64_t byte) {
    return used_until.emplace(byte, std::prev(used_until.upper_bound(byte))->second).first;
  };
  std::vector<Stretch> apart;
  for (const Stretch& one : stretches) {
    const auto end = cut(one.end);
    for (auto at = cut(one.begin); at != end; ++at) {
      if (at->second >= one.upper) continue;
      apart.push_back(
          {std::max(one.lower, at->second), one.upper, at->first, std::next(at)->first});
      at->second = one.upper;
    }
    for (auto at = cut(one.begin); std::next(at) != end;) {
      if (std::next(at)->second == at->second) {
        used_until.erase(std::next(at));
      } else {
        ++at;
      }
    }
    if (count(apart) > kMostBuffers) refuse("aliases cut a buffer in over {} pieces", kMostBuffers);
  }
  std::ranges::sort(apart, {},
                    [](const Stretch& one) { return std::tuple(one.begin, one.end, one.lower); });
  std::vector<Stretch> joined;
  for (const Stretch& one : apart) {
    if (!joined.empty() &&
        joined.back() == Stretch{joined.back().lower, one.lower, one.begin, one.end}) {
      joined.back().upper = one.upper;
    } else {
      joined.push_back(one);
    }
  }
  return joined;
}

// A section begins at each first start that follows an end.
std::vector<int64_t> section_starts(const std::vector<std::vector<Stretch>>& shapes) {
  std::vector<std::pair<int64_t, bool>> events;
  for (const std::vector<Stretch>& shape : shapes) {
    for (const Stretch& one : shape) {
      events.emplace_back(one.lower, true);
      events.emplace_back(one.upper, false);
    }
  }
  std::ranges::sort(events);
  std::vector<int64_t> starts;
  bool has_begun = false;
  for (const auto& [time, is_start] : events) {
    if (is_start && !has_begun) starts.push_back(time);
    has_begun = is_start;
  }
  return starts;
}

void join_stacked(std::vector<Piece>& pieces) {
  std::ranges::sort(pieces, {},
                    [](const Piece& one) { return std::tuple(one.first, one.last, one.bottom); });
  int kept = 0;
  for (int at = 1; at < count(pieces); ++at) {
    const Piece one = pieces[at];
    Piece& below = pieces[kept];
    if (below.first == one.first && below.last == one.last && below.top == one.bottom) {
      below.top = one.top;
    } else {
      pieces[++kept] = one;
    }
  }
  pieces.resize(kept + 1);
}

void cut_into_sections(Region& region, const std::vector<std::vector<Stretch>>& shapes) {
  const std::vector<int64_t> starts = section_starts(shapes);
  region.sections = count(starts);
  for (int number = 0; number < count(shapes); ++number) {
    if (shapes[number].empty()) continue;
    Block& block = region.blocks[number];
    block.pieces.reserve(shapes[number].size());
    for (const Stretch& one : shapes[number]) {
      const auto first = std::ranges::upper_bound(starts, one.lower) - starts.begin() - 1;
      const auto last = std::ranges::lower_bound(starts, one.upper) - starts.begin();
      block.pieces.push_back({static_cast<int>(first), static_cast<int>(last), one.begin, one.end});
    }
    join_stacked(block.pieces);
    block.first = block.pieces.front().first;
    block.last = std::ranges::max(block.pieces, {}, &Piece::last).last;
  }
}

std::vector<Stretch> shape_of(const BufferProblem& problem, const std::vector<int>& members,
                              const std::vector<Seat>& seats) {
  std::vector<Stretch> shape;
  for (const int member : members) {
    const Buffer& buffer = problem.buffers[member];
    const int64_t seat = seats[member].offset;
    if (buffer.is_variable) {
      if (buffer.size > 0) shape.push_back({0, 1, seat, seat + buffer.size});
      continue;
    }
    for (const Stretch& one : stretches_in_use(buffer)) {
      shape.push_back({one.lower, one.upper, seat + one.begin, seat + one.end});
    }
  }
  return without_overlap(std::move(shape));
}

}  // namespace

Regions regions_of(const BufferProblem& problem, const std::stop_token& stop) {
  const std::vector<std::vector<Tie>> ties = ties_of(problem);
  const std::vector<bool> leads = leading_buffers(problem);
  Regions regions = {.seats = std::vector<Seat>(ties.size(), {.block = -1})};
  std::vector<Seat>& seats = regions.seats;
  std::vector<std::vector<Stretch>> arena_shapes;
  std::vector<std::vector<Stretch>> variable_shapes;
  for (int start = 0; start < count(ties); ++start) {
    if (seats[start].block >= 0) continue;
    throw_if_stopped(stop);
    const bool is_variable = problem.buffers[start].is_variable;
    std::vector<Block>& blocks = (is_variable ? regions.variables : regions.arena).blocks;
    const std::vector<int> members = seat_together(problem, ties, start, count(blocks), seats);
    Block& block = blocks.emplace_back();
    for (const int member : members) {
      const Buffer& buffer = problem.buffers[member];
      block.size = std::max(block.size, seats[member].offset + buffer.size);
      align_member(block, buffer, seats[member].offset, buffer.alignment);
      if (leads[member]) align_member(block, buffer, seats[member].offset, problem.alignment);
    }
    for (const int member : members)
      fix_member(block, problem.buffers[member], seats[member].offset);
    (is_variable ? variable_shapes : arena_shapes).push_back(shape_of(problem, members, seats));
  }
  cut_into_sections(regions.arena, arena_shapes);
  cut_into_sections(regions.variables, variable_shapes);
  return regions;
}

}  // namespace shardplan::buffers
