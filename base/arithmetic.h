// Integer arithmetic on sizes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace shardplan {

// The lengths of a tensor's dimensions; empty for a scalar.
using Shape = std::vector<int64_t>;

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value / divisor) + (value % divisor > 0 ? 1 : 0);
}

// These throw BadInput rather than overflow.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);
int64_t product(std::span<const int64_t> values);

// Rising: divisors(12) is 1, 2, 3, 4, 6, 12.
std::vector<int64_t> divisors(int64_t value);

// A container's size as an index type.
template <typename Container>
constexpr int count(const Container& container) {
  return static_cast<int>(std::size(container));
}

}  // namespace shardplan
