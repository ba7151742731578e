// The exact search for blocks that are solid boxes.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_set>
#include <vector>

#include "planner/placement/buffers/blocks.h"
#include "planner/placement/buffers/effort.h"
#include "planner/placement/buffers/skyline.h"

namespace shardplan::buffers {

// Fits a part's bounding boxes in a capacity. It searches depth first, and starts again ever less
// often, in another order, beginning with the sections where it has failed most.
class StackingSearch {
 public:
  StackingSearch(const Region& region, int64_t capacity, uint64_t seed, Effort& effort);

  // Goes on for about so much work. Not to be called again after a verdict.
  Verdict run(int64_t work);

  Offsets offsets() const { return skyline_.offsets(); }

 private:
  // Which section to fill next.
  enum class Focus : uint8_t { kFewestChoices, kLowest, kLeastSpare };

  // A bar that was laid on trial; once it is deferred, `place` is kNone. The slices that it left to
  // fill are pending from `pending` on.
  struct Trial {
    Slice slice;
    int place = 0;
    size_t mark = 0;
    size_t pending = 0;
    uint64_t fingerprint = 0;
  };

  void rewind();
  void restart();
  Verdict step();
  Verdict back_up();
  void add_pending(Slice slice);
  std::array<double, 3> urgency(int section, int choices) const;
  int most_urgent_section();
  double flushness(const Bar& bar, int beside) const;
  int choose();
  double draw();

  const Region& region_;
  Effort& effort_;
  Skyline skyline_;
  uint64_t random_;
  std::vector<Trial> trials_;
  std::vector<Slice> pending_;
  std::unordered_set<uint64_t> dead_ends_;

  int64_t restarts_ = 0;
  int64_t failures_left_ = 0;
  Focus focus_ = Focus::kFewestChoices;
  double flush_bonus_ = 1;
  std::vector<double> priority_;  // by block
  std::vector<double> blame_;     // by section
  std::vector<int> options_;      // by section
};

}  // namespace shardplan::buffers
