#include "base/parallel.h"

#include <vector>

#include "base/errors.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

TEST_CASE("Every piece runs once") {
  std::vector<int> runs(100);
  parallel_for(100, GENERATE(0, 1, 7), [&](int piece) { ++runs[piece]; });
  CHECK(runs == std::vector<int>(100, 1));
}

TEST_CASE("The lowest failing piece's error is the one thrown") {
  const auto fail_from_40 = [](int piece) {
    if (piece >= 40) refuse("piece {}", piece);
  };
  CHECK_THROWS_WITH(parallel_for(100, 7, fail_from_40), "piece 40");
}

}  // namespace
}  // namespace shardplan
