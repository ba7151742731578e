#include "planner/solver/prices.h"

#include <algorithm>
#include <bit>

namespace shardplan::solver {
namespace {

// Small costs are scaled up to this many bits, so that rounding charges down loses next to nothing.
// That leaves prices a factor of 2^20 to rise above costs.
constexpr int kScaledCostBits = 40;

int bits_in(int64_t value) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(value)));
}

}  // namespace

Prices::Prices(std::span<const int64_t> rooms, std::span<const int64_t> by_point, int cost_bits)
    : cumulative_(by_point.size() + 1), cost_bits_(cost_bits), usage_bits_(usage_bits(rooms)) {
  Wide credit = 0;
  for (int point = 0; point < count(rooms); ++point) {
    cumulative_[point + 1] = cumulative_[point] + by_point[point];
    credit += Wide{by_point[point]} * rooms[point];
  }
  credit_ = static_cast<int64_t>(credit >> usage_bits_);
}

Prices Prices::memory_only(const Model& model) {
  Prices prices(model.rooms,
                std::vector<int64_t>(model.rooms.size(), kHighestPrice / model.points()), 0);
  prices.cost_mask_ = 0;
  return prices;
}

int usage_bits(std::span<const int64_t> rooms) {
  return rooms.empty() ? 0 : bits_in(std::ranges::max(rooms));
}

int cost_bits_for(Cost ceiling) { return std::max(kScaledCostBits - bits_in(ceiling), 0); }

}  // namespace shardplan::solver
