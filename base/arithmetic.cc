#include "base/arithmetic.h"

#include <algorithm>

#include "base/errors.h"

namespace shardplan {

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) refuse("{} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) refuse("{} x {} overflows 64 bits", a, b);
  return result;
}

int64_t product(std::span<const int64_t> values) {
  int64_t result = 1;
  for (const int64_t value : values) result = checked_multiply(result, value);
  return result;
}

std::vector<int64_t> divisors(int64_t value) {
  std::vector<int64_t> found;
  for (int64_t divisor = 1; divisor <= value / divisor; ++divisor) {
    if (value % divisor != 0) continue;
    found.push_back(divisor);
    if (divisor != value / divisor) found.push_back(value / divisor);
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace shardplan
