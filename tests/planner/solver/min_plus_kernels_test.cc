#include <algorithm>
#include <limits>
#include <random>
#include <vector>

#include "planner/solver/kernels/min_plus.h"
#include "tests/planner/solver/targets.h"
#include "tests/support/catch.h"

namespace shardplan::solver::kernels {
namespace {

std::vector<int64_t> scalar_min_plus(const Rows& rows, int cells) {
  std::vector<int64_t> least(cells, kInfinite);
  for (int cell = 0; cell < cells; ++cell) {
    for (int at = 0; at < rows.length; ++at) {
      int64_t sum = 0;
      for (int row = 0; row < rows.per_cell; ++row) {
        sum =
            std::min(sum + rows.entries[rows.starts[(cell * rows.per_cell) + row] + at], kInfinite);
      }
      least[cell] = std::min(least[cell], sum);
    }
  }
  return least;
}

TEST_CASE("min_plus equals the scalar loop on every target") {
  constexpr int kCells = 9;
  constexpr int kPlaces = 100;
  on_every_target([] {
    std::mt19937_64 random(1);
    for (int length = 1; length <= 41; ++length) {
      for (const int per_cell : {1, 2, 3, 4, 7}) {
        // Of every size, so that some sums saturate and some do not.
        std::vector<int64_t> entries(kPlaces + length + kRowPadding);
        for (int64_t& entry : entries) entry = kInfinite >> (random() % 4 == 0 ? 0 : random() % 63);
        std::vector<int32_t> starts(static_cast<size_t>(kCells) * per_cell);
        for (int32_t& start : starts) start = static_cast<int32_t>(random() % (kPlaces + 1));

        const Rows rows{entries.data(), starts.data(), per_cell, length};
        std::vector<int64_t> cells(kCells);
        min_plus(rows, cells);
        CAPTURE(length, per_cell);
        REQUIRE(cells == scalar_min_plus(rows, kCells));
      }
    }
  });
}

TEST_CASE("least_entry finds the least at any place on every target") {
  on_every_target([] {
    REQUIRE(least_entry({}) == std::numeric_limits<int64_t>::max());
    for (int length = 1; length <= 35; ++length) {
      for (int place = 0; place < length; ++place) {
        std::vector<int64_t> entries(length, kInfinite);
        entries[place] = place - 5;
        REQUIRE(least_entry(entries) == place - 5);
      }
    }
  });
}

}  // namespace
}  // namespace shardplan::solver::kernels
