// Memory over time: which points need checking, and how full they are.
#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include "planner/solver/model.h"

namespace shardplan::solver {

// Gives a view of `problem` its loads and rooms. There is a point wherever an interval begins;
// with `peaks_only`, only where one also ends before, or as, the next begins.
void add_memory(const Problem& problem, bool peaks_only, Model& model);

// Removes the points that no choices can overfill, and the loads that touch no other.
void drop_roomy_points(Model& model);

// By point: its room less `usage_of(load)` for each load there. Negative where overfull.
template <typename UsageOf>
std::vector<Wide> room_left_after(const Model& model, const UsageOf& usage_of) {
  if (model.rooms.empty()) return {};
  std::vector<Wide> left(model.rooms.size() + 1);
  for (const Load& load : model.loads) {
    const int64_t usage = usage_of(load);
    left[load.begin] -= usage;
    left[load.end] += usage;
  }
  left.pop_back();
  std::partial_sum(left.begin(), left.end(), left.begin());
  for (int point = 0; point < model.points(); ++point) left[point] += model.rooms[point];
  return left;
}

std::vector<Wide> room_left(const Model& model, const Choices& choices);

bool fits(const Model& model, const Choices& choices);

// The most memory that choices hold at once, and a time at which they do.
struct Peak {
  int64_t time = 0;
  Wide usage = 0;
};

Peak find_peak(const Problem& problem, const Choices& choices);

}  // namespace shardplan::solver
