// Lengths that can shrink only together, such as those on both sides of a window.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace shardplan {

// By the parts' ids. Each part loses its rate times one number that they all share.
struct LinkedLengths {
  std::map<int, int64_t> rates;
  bool rigid = false;  // the links contradict each other, so nothing can shrink
};

struct Rate {
  int part = 0;
  int64_t rate = 1;
};

// Records that two parts shrink in this ratio, and joins their sets.
void link_lengths(std::vector<LinkedLengths>& sets, Rate a, Rate b);

}  // namespace shardplan
