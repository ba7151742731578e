#include "planner/solver/memory.h"

#include <algorithm>

namespace shardplan::solver {
namespace {

bool holds_memory(const Node& node) {
  return node.live.begin < node.live.end &&
         std::ranges::any_of(node.usages, [](int64_t usage) { return usage > 0; });
}

// How many of the sorted `times` come before `time`.
int rank_among(const std::vector<int64_t>& times, int64_t time) {
  return static_cast<int>(std::ranges::lower_bound(times, time) - times.begin());
}

void sort_distinct(std::vector<int64_t>& times) {
  std::ranges::sort(times);
  times.erase(std::ranges::unique(times).begin(), times.end());
}

// Usage only rises until an interval ends, so it peaks at the last beginning before an end.
std::vector<int64_t> peak_times(const std::vector<int64_t>& begins, std::vector<int64_t> ends) {
  for (int64_t& end : ends) end = begins[rank_among(begins, end) - 1];
  sort_distinct(ends);
  return ends;
}

}  // namespace

void add_memory(const Problem& problem, bool peaks_only, Model& model) {
  if (!problem.usage_limit) return;
  std::vector<int64_t> times;
  std::vector<int64_t> ends;
  for (int index = 0; index < count(problem.nodes); ++index) {
    const Node& node = problem.nodes[index];
    if (!holds_memory(node)) continue;
    times.push_back(node.live.begin);
    ends.push_back(node.live.end);
    model.loads.push_back({.variable = index, .usages = node.usages});
  }
  sort_distinct(times);
  if (peaks_only) times = peak_times(times, std::move(ends));

  model.rooms.assign(times.size(), *problem.usage_limit);
  for (Load& load : model.loads) {
    const Interval& live = problem.nodes[load.variable].live;
    load.begin = rank_among(times, live.begin);
    load.end = rank_among(times, live.end);
  }
}

void drop_roomy_points(Model& model) {
  if (model.rooms.empty()) return;
  const std::vector<Wide> left_at_worst =
      room_left_after(model, [](const Load& load) { return std::ranges::max(load.usages); });
  std::vector<int64_t> rooms;
  std::vector<int> kept_before(model.rooms.size() + 1);
  for (int point = 0; point < model.points(); ++point) {
    if (left_at_worst[point] < 0) rooms.push_back(model.rooms[point]);
    kept_before[point + 1] = count(rooms);
  }
  model.rooms = std::move(rooms);
  for (Load& load : model.loads) {
    load.begin = kept_before[load.begin];
    load.end = kept_before[load.end];
  }
  std::erase_if(model.loads, [](const Load& load) { return load.begin == load.end; });
}

std::vector<Wide> room_left(const Model& model, const Choices& choices) {
  return room_left_after(model,
                         [&](const Load& load) { return load.usages[choices[load.variable]]; });
}

bool fits(const Model& model, const Choices& choices) {
  return std::ranges::all_of(room_left(model, choices), [](Wide left) { return left >= 0; });
}

Peak find_peak(const Problem& problem, const Choices& choices) {
  std::vector<int64_t> ends;
  ends.reserve(problem.nodes.size());
  for (const Node& node : problem.nodes) {
    if (ends.empty() || ends.back() != node.live.end) ends.push_back(node.live.end);
  }
  sort_distinct(ends);

  // How usage changes from just before one end to just before the next.
  std::vector<Wide> changes(ends.size() + 1);
  for (int index = 0; index < count(problem.nodes); ++index) {
    const Node& node = problem.nodes[index];
    if (node.live.begin == node.live.end) continue;
    changes[rank_among(ends, node.live.begin + 1)] += node.usages[choices[index]];
    changes[rank_among(ends, node.live.end) + 1] -= node.usages[choices[index]];
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  const auto peak = std::ranges::max_element(changes);
  return *peak == 0 ? Peak{} : Peak{ends[peak - changes.begin()] - 1, *peak};
}

}  // namespace shardplan::solver
