// The exact search for blocks of any shape. It suits dozens of them, not hundreds.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "planner/placement/buffers/blocks.h"
#include "planner/placement/buffers/effort.h"

namespace shardplan::buffers {

// Starts with each block as low as it may lie. While two pieces overlap, it tries one above the
// other and then the reverse, and pushes up whatever earlier choices have put above them.
class OrderingSearch {
 public:
  OrderingSearch(const Region& region, int64_t capacity, Effort& effort);

  // Goes on for about so much work. Not to be called again after a verdict.
  Verdict run(int64_t work);

  const Offsets& offsets() const { return offsets_; }

 private:
  // Block `high` lies at least so far above block `low`.
  struct Rule {
    int low = 0;
    int high = 0;
    int64_t distance = 0;
  };
  struct Choice {
    Rule taken;
    std::optional<Rule> other;
    size_t mark = 0;
  };
  struct Owned {
    Piece piece;
    int block = 0;
  };

  std::optional<Choice> lowest_overlap();
  bool can_go_on();
  bool impose(const Rule& rule);
  bool back_up();

  const Region& region_;
  int64_t capacity_;
  int64_t period_;  // a multiple of all alignments
  Effort& effort_;
  std::vector<Owned> pieces_;  // in order of their first sections
  Offsets offsets_;
  std::vector<std::vector<Rule>> rules_;  // by `low`
  std::vector<Choice> choices_;
  std::vector<std::pair<int, int64_t>> trail_;  // blocks and their earlier offsets
  bool holds_ = true;
};

}  // namespace shardplan::buffers
