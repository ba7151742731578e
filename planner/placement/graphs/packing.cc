#include "planner/placement/graphs/packing.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

namespace shardplan::graphs {

std::vector<int> loads_of(std::span<const int> weights, const Owners& owners, int parts) {
  std::vector<int> loads(parts);
  for (size_t item = 0; item < weights.size(); ++item) loads[owners[item]] += weights[item];
  return loads;
}

Owners packed(std::span<const int> weights, std::vector<int> loads, const Owners& wanted,
              int capacity) {
  std::vector<int> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int item) { return weights[item]; });
  std::set<std::pair<int, int>> by_load;
  for (int part = 0; part < std::ssize(loads); ++part) by_load.emplace(loads[part], part);
  Owners owners(weights.size());
  size_t weightless = 0;
  for (const int item : order) {
    int part = by_load.begin()->second;
    if (weights[item] == 0) part = static_cast<int>(weightless++ % loads.size());
    if (!wanted.empty() && loads[wanted[item]] + weights[item] <= capacity) part = wanted[item];
    auto entry = by_load.extract({loads[part], part});
    entry.value().first = loads[part] += weights[item];
    by_load.insert(std::move(entry));
    owners[item] = part;
  }
  return owners;
}

}  // namespace shardplan::graphs
