#include "planner/solver/wide/thinning.h"

#include <algorithm>

namespace shardplan::solver {
namespace {

// Of a turn through the queue.
constexpr int kWorkPerQueued = 40;

// Rehearsing is quadratic in a variable's neighbours, so one with more is held from the start.
constexpr int kMostRehearsedNeighbours = 1000;

int bits_of(int64_t size) {
  constexpr int kStepsPerBit = 256;
  return static_cast<int>(kStepsPerBit * rough_log2(static_cast<double>(size)));
}

}  // namespace

void Thinner::start(int variables) {
  if (variables > count(variables_)) variables_.resize(variables);
  for (int index = 0; index < variables; ++index) variables_[index].mark = 0;
  added_ = marks_ = 0;
}

void Thinner::add_variable(int options) {
  Variable& added = variables_[added_++];
  added.bits = added.table_bits = bits_of(options);
  ++marks_;
  added.is_gone = false;
  added.neighbours.clear();
}

void Thinner::add_neighbour(int neighbour) {
  if (std::exchange(variables_[neighbour].mark, marks_) == marks_) return;
  variables_[added_ - 1].neighbours.push_back(neighbour);
}

std::vector<int> Thinner::thin(int64_t table_limit, Random& random, Budget& budget) {
  for (int index = 0; index < added_; ++index) {
    Variable& variable = variables_[index];
    for (const int other : variable.neighbours) variable.table_bits += variables_[other].bits;
    smallest_.emplace(-variable.table_bits, index);
  }
  const int most_bits = bits_of(table_limit);
  std::vector<int> held;
  const auto hold = [&](int index) {
    held.push_back(index);
    remove(index, /*joins_neighbours=*/false);
  };
  for (int index = 0; index < added_; ++index) {
    if (count(variables_[index].neighbours) > kMostRehearsedNeighbours) hold(index);
  }
  while (!smallest_.empty()) {
    const auto [key, index] = smallest_.top();
    smallest_.pop();
    budget.spend(std::exchange(work_, 0) + kWorkPerQueued);
    const Variable& variable = variables_[index];
    if (variable.is_gone || -key != variable.table_bits) continue;
    if (variable.table_bits <= most_bits || variable.neighbours.size() < 2) {
      remove(index, /*joins_neighbours=*/true);
    } else {
      hold(busy_neighbour(index, random));
    }
  }
  return held;
}

int Thinner::busy_neighbour(int variable, Random& random) const {
  std::pair<double, int> busiest;
  for (const int other : variables_[variable].neighbours) {
    busiest = std::max(busiest, {variables_[other].table_bits * (1 + random.fraction()), other});
  }
  return busiest.second;
}

void Thinner::join(int variable, std::span<const int> others) {
  Variable& joined = variables_[variable];
  joined.mark = ++marks_;
  for (const int known : joined.neighbours) variables_[known].mark = marks_;
  for (const int other : others) {
    if (variables_[other].mark == marks_) continue;
    joined.neighbours.push_back(other);
    joined.table_bits += variables_[other].bits;
  }
  work_ += 2 * int64_t{count(joined.neighbours)};
}

void Thinner::remove(int variable, bool joins_neighbours) {
  Variable& removed = variables_[variable];
  removed.is_gone = true;
  for (const int index : removed.neighbours) {
    Variable& other = variables_[index];
    *std::ranges::find(other.neighbours, variable) = other.neighbours.back();
    other.neighbours.pop_back();
    other.table_bits -= removed.bits;
    if (joins_neighbours && removed.neighbours.size() > 1) join(index, removed.neighbours);
    smallest_.emplace(-other.table_bits, index);
  }
}

}  // namespace shardplan::solver
