#include "base/arithmetic.h"

#include "base/errors.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

TEST_CASE("Division rounds up without overflow") {
  CHECK(ceil_div(8, 4) == 2);
  CHECK(ceil_div(9, 4) == 3);
  CHECK(ceil_div(INT64_MAX, 2) == int64_t{1} << 62);
}

TEST_CASE("Overflow is refused") {
  CHECK(product(Shape{}) == 1);
  CHECK(product(Shape{2, 3, 4}) == 24);
  CHECK_THROWS_AS(product(Shape{int64_t{1} << 32, int64_t{1} << 31}), BadInput);
  CHECK_THROWS_AS(checked_add(INT64_MAX, 1), BadInput);
}

TEST_CASE("Divisors rise, and a square root appears once") {
  CHECK(divisors(36) == std::vector<int64_t>{1, 2, 3, 4, 6, 9, 12, 18, 36});
}

}  // namespace
}  // namespace shardplan
