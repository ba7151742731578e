// Blocks laid from the bottom up, each on those below it: the state of the exact search.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "planner/placement/buffers/blocks.h"
#include "planner/placement/buffers/effort.h"

namespace shardplan::buffers {

// A block's bounding box, and what is known of its offset.
struct Bar {
  int first = 0;
  int last = 0;
  int64_t size = 0;
  int64_t rest = 0;   // where it would lie if dropped on what is laid; once laid, its offset
  int64_t least = 0;  // it lies no lower; above `rest`, it waits for another bar to lie on
  int64_t most = 0;
  int block = 0;
  bool is_free = false;  // no fixed offset or alignment keeps it from trading places

  bool meets(const Bar& other) const { return first < other.last && other.first < last; }
  bool is_waiting() const { return least > rest; }
};

// The bars in the places [begin, end) of a skyline.
struct Slice {
  int begin = 0;
  int end = 0;
  bool empty() const { return begin == end; }
};

// Any layout can be settled so that each bar lies on another, or on the floor; only such are made.
// A slice that is passed in holds bars that are not laid, in order of their first sections, and
// shares no section with any other bar that is not laid.
class Skyline {
 public:
  static constexpr int kNone = -1;

  // The region's blocks must be in order of their first sections.
  Skyline(const Region& region, int64_t capacity, Effort& effort);

  Slice all() const { return {0, static_cast<int>(bars_.size())}; }
  std::span<const Bar> bars(Slice slice) const {
    return std::span(bars_).subspan(slice.begin, slice.end - slice.begin);
  }

  // Draws the conclusions that need no choice. Returns a section that cannot be filled, or kNone;
  // then `floor`, `spare` and `choices` describe the slice.
  int settle(Slice slice);

  // The lowest offset that any bar may take in a section, and the bytes that can be left empty.
  int64_t floor(int section) const { return floor_[section]; }
  int64_t spare(int section) const { return capacity_ - floor_[section] - load_[section]; }

  // The places of bars that could be laid now, since no other can come to lie beneath them.
  std::span<const int> choices() const { return choices_; }

  // Lays a choice where it rests. It moves to the slice's first place.
  void lay(Slice slice, int place);

  // Concludes that a choice, and any just like it, does not lie where it rests.
  void defer(Slice slice, int place);

  // Cuts a slice where no bar joins its sections.
  void split(Slice slice, std::vector<Slice>& parts) const;

  // Equal for slices that have the same future.
  uint64_t fingerprint(Slice slice) const;

  size_t mark() { return kept_ = trail_.size(); }
  void undo(size_t mark);

  // Once all are laid.
  Offsets offsets() const;

 private:
  // The earlier bounds of some bars in a row, or with `from` set, the move of a bar that was laid.
  struct Change {
    int place = 0;
    int bars = 1;
    int from = kNone;
    int64_t rest = 0;
    int64_t least = 0;
  };
  // The sections [first, last) have one floor, which is lower than those beside them.
  struct Valley {
    int first = 0;
    int last = 0;
  };

  void raise(int place, int64_t rest, int64_t least);
  void group_by_level(Slice slice);
  int stack_levels(Slice slice, int first, int last);
  int stack_level(int head);
  void find_valleys(int first, int last);
  int gather_choices(Slice slice);
  int lift(Slice slice, int place);

  const Region& region_;
  int64_t capacity_ = 0;
  Effort& effort_;
  std::vector<Bar> bars_;
  std::vector<Change> trail_;
  size_t kept_ = 0;  // changes before the latest mark may not grow

  // What `settle` works out, by section.
  std::vector<int64_t> floor_;
  std::vector<int64_t> load_;
  std::vector<int64_t> rise_;
  std::vector<Valley> valley_;
  std::vector<int> choices_;
  std::vector<int> waiting_;

  // The bars of one `least` are a list, which a hash table finds.
  std::vector<int> next_in_level_;
  std::vector<int> level_heads_;
  std::vector<int> levels_;
};

}  // namespace shardplan::buffers
