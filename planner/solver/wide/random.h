// Chance and schedules that come out the same on every machine. The standard library's
// distributions, exp and log do not.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/hash.h"

namespace shardplan::solver {

// A double's bits, read as a number, are nearly its logarithm: exact at powers of two, and linear
// between them.
constexpr double kBitsPerOctave = 0x1p52;
constexpr int64_t kBitsOfUnity = std::bit_cast<int64_t>(1.0);

constexpr double rough_log2(double value) {
  return static_cast<double>(std::bit_cast<int64_t>(value) - kBitsOfUnity) / kBitsPerOctave;
}

constexpr double rough_exp2(double exponent) {
  return std::bit_cast<double>(kBitsOfUnity + static_cast<int64_t>(exponent * kBitsPerOctave));
}

// Positive numbers from one to another, by equal ratios.
struct Range {
  double from = 1;
  double to = 1;

  constexpr double at(double fraction) const {
    return rough_exp2(((1 - fraction) * rough_log2(from)) + (fraction * rough_log2(to)));
  }
};

class Random {
 public:
  explicit Random(uint64_t seed) : seed_(seed) {}

  // Strictly between 0 and 1.
  double fraction() { return (static_cast<double>(next() >> 12) + 0.5) / kBitsPerOctave; }
  int below(int end) { return static_cast<int>(((next() >> 32) * end) >> 32); }
  bool one_in(int odds) { return below(odds) == 0; }
  double within(Range range) { return range.at(fraction()); }

  // A factor near 1, whose logarithm is bell shaped with a deviation of so many doublings.
  double jitter(double doublings) {
    double sum = 0;
    for (int draw = 0; draw < 3; ++draw) sum += (2 * fraction()) - 1;
    return rough_exp2(doublings * sum);
  }

  template <typename Items>
  const typename Items::value_type& among(const Items& items) {
    return items[below(count(items))];
  }

  template <typename Item>
  void shuffle(std::vector<Item>& items) {
    for (int left = count(items); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  uint64_t next() { return mix(mix(seed_, ++draws_), 0); }

  uint64_t seed_;
  uint64_t draws_ = 0;
};

}  // namespace shardplan::solver
