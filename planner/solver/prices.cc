#include "planner/solver/prices.h"

#include <algorithm>
#include <bit>

namespace shardplan::solver {

Prices::Prices(const Model& model, std::span<const int64_t> by_point, int cost_bits)
    : cumulative_(by_point.size() + 1), cost_bits_(cost_bits), usage_bits_(usage_bits(model)) {
  Wide credit = 0;
  for (int point = 0; point < model.points(); ++point) {
    cumulative_[point + 1] = cumulative_[point] + by_point[point];
    credit += Wide{by_point[point]} * model.rooms[point];
  }
  credit_ = static_cast<int64_t>(credit >> usage_bits_);
}

Prices Prices::memory_only(const Model& model) {
  Prices prices(model, std::vector<int64_t>(model.rooms.size(), kHighestPrice / model.points()), 0);
  prices.cost_mask_ = 0;
  return prices;
}

int usage_bits(const Model& model) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(std::ranges::max(model.rooms))));
}

}  // namespace shardplan::solver
