#include "planner/verify/shrink/linked_lengths.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"

namespace shardplan {
namespace {

// Takes the part's set out of the list, or makes one.
LinkedLengths take_set(std::vector<LinkedLengths>& sets, int part) {
  const auto found = std::ranges::find_if(
      sets, [&](const LinkedLengths& set) { return set.rates.contains(part); });
  if (found == sets.end()) return {{{part, 1}}};
  LinkedLengths set = std::move(*found);
  sets.erase(found);
  return set;
}

}  // namespace

void link_lengths(std::vector<LinkedLengths>& sets, Rate a, Rate b) {
  LinkedLengths first = take_set(sets, a.part);
  const bool joined = first.rates.contains(b.part);
  const LinkedLengths second = joined ? first : take_set(sets, b.part);
  const int64_t first_scale = checked_multiply(second.rates.at(b.part), a.rate);
  const int64_t second_scale = checked_multiply(first.rates.at(a.part), b.rate);
  const int64_t common = std::gcd(first_scale, second_scale);
  first.rigid = first.rigid || second.rigid || (joined && first_scale != second_scale);
  if (!joined) {
    for (auto& [part, rate] : first.rates) rate = checked_multiply(rate, first_scale / common);
    for (const auto& [part, rate] : second.rates) {
      first.rates[part] = checked_multiply(rate, second_scale / common);
    }
  }
  sets.push_back(std::move(first));
}

}  // namespace shardplan
