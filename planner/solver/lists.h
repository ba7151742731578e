// Many short lists in two allocations.
#pragma once

#include <numeric>
#include <span>
#include <vector>

namespace shardplan::solver {

template <typename Item>
class Lists {
 public:
  Lists() = default;

  // `fill(add)` calls add(list, item) for every item. It runs twice: to count, then to place.
  template <typename Fill>
  Lists(int lists, const Fill& fill) : starts_(lists + 2) {
    fill([&](int list, const Item&) { ++starts_[list + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    items_.resize(starts_.back());
    fill([&](int list, const Item& item) { items_[starts_[list + 1]++] = item; });
  }

  // In the order added.
  std::span<const Item> operator[](int list) const {
    return {items_.data() + starts_[list], items_.data() + starts_[list + 1]};
  }

 private:
  std::vector<int> starts_;
  std::vector<Item> items_;
};

}  // namespace shardplan::solver
