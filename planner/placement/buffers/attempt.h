// All the searches that suit a part, side by side, for one size.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "planner/placement/buffers/core_search.h"
#include "planner/placement/buffers/glued_search.h"
#include "planner/placement/buffers/ordering.h"
#include "planner/placement/buffers/stacking.h"

namespace shardplan::buffers {

// What the attempts on one part share.
struct Experience {
  std::vector<bool> is_in_core;
  std::optional<Glued> glued;
};

class Attempt {
 public:
  Attempt(const Region& region, Experience& experience, int64_t size, uint64_t seed,
          Effort& effort);

  int64_t size() const { return size_; }

  // Gives each search about so much work. Not to be called again after a verdict.
  Verdict run(int64_t work);

  // The best that it has found, if any. Without a verdict it is past the size.
  const Offsets& offsets() const { return offsets_; }

 private:
  template <typename Search>
  Verdict run(std::optional<Search>& search, int64_t work, bool can_refute);

  int64_t size_;
  bool is_solid_;  // or else it proves nothing that the bounding boxes do not fit
  std::optional<CoreSearch> core_;
  std::optional<GluedSearch> glued_;
  std::optional<StackingSearch> stacking_;
  std::optional<OrderingSearch> ordering_;
  Offsets offsets_;
};

}  // namespace shardplan::buffers
