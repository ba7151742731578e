// What each piece of the search carries: its random numbers and its count of work.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <stop_token>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/hash.h"

namespace shardplan::graphs {

class Effort {
 public:
  Effort(uint64_t seed, std::stop_token stop) : seed_(mix(0, seed)), stop_(std::move(stop)) {}

  // In pins visited, or their like.
  int64_t work() const { return work_; }
  void spend(int64_t work) { work_ += work; }
  void check_stop() const { throw_if_stopped(stop_); }

  // The same on every platform, which the standard library's distributions are not.
  int below(int count) {
    const uint64_t bits = mix(mix(seed_, ++draws_), 0) >> 32;
    return static_cast<int>((bits * static_cast<uint64_t>(count)) >> 32);
  }

  void shuffle(std::vector<int>& values) {
    for (auto left = static_cast<int>(values.size()); left > 1; --left) {
      std::swap(values[left - 1], values[below(left)]);
    }
  }

  std::vector<int> order(int count) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), 0);
    shuffle(values);
    return values;
  }

  // Visits 0 to count - 1, at random but block by block, since a block lies together in memory.
  template <typename Visit>
  void in_rough_order(int count, const Visit& visit) {
    constexpr int kBlock = 4096;
    for (const int block : order((count + kBlock - 1) / kBlock)) {
      check_stop();
      const int first = block * kBlock;
      for (const int offset : order(std::min(kBlock, count - first))) visit(first + offset);
    }
  }

 private:
  uint64_t seed_;
  uint64_t draws_ = 0;
  int64_t work_ = 0;
  std::stop_token stop_;
};

}  // namespace shardplan::graphs
