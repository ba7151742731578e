// Judging and making memory plans in the plainest way, byte by byte and step by step.
#pragma once

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "planner/placement/buffers/problem.h"

namespace shardplan {

inline bool uses_byte(const Buffer& buffer, int64_t time, int64_t byte) {
  if (byte < 0 || byte >= buffer.size) return false;
  if (buffer.is_variable) return true;
  for (const BufferGap& gap : buffer.gaps) {
    if (gap.lower <= time && time < gap.upper) return gap.begin <= byte && byte < gap.end;
  }
  return buffer.lower <= time && time < buffer.upper;
}

inline size_t base_of(const BufferProblem& problem, size_t buffer) {
  const auto& alias = problem.buffers[buffer].alias;
  return alias ? base_of(problem, alias->of) : buffer;
}

inline bool buffers_collide(const BufferProblem& problem, const std::vector<int64_t>& offsets,
                            size_t a, size_t b) {
  const Buffer& one = problem.buffers[a];
  const Buffer& other = problem.buffers[b];
  const int64_t low = std::max(offsets[a], offsets[b]);
  const int64_t high = std::min(offsets[a] + one.size, offsets[b] + other.size);
  if (low >= high || one.is_variable != other.is_variable) return false;
  if (base_of(problem, a) == base_of(problem, b)) return false;
  if (one.is_variable) return true;
  const int64_t end = std::min(one.upper, other.upper);
  for (int64_t time = std::max(one.lower, other.lower); time < end; ++time) {
    for (int64_t byte = low; byte < high; ++byte) {
      if (uses_byte(one, time, byte - offsets[a]) && uses_byte(other, time, byte - offsets[b])) {
        return true;
      }
    }
  }
  return false;
}

// Whether a buffer keeps every rule towards those before it. Links must point backward.
inline bool lies_well(const BufferProblem& problem, const std::vector<int64_t>& offsets,
                      size_t number) {
  const Buffer& buffer = problem.buffers[number];
  const int64_t at = offsets[number];
  if (at < 0 || at % buffer.alignment != 0 || buffer.offset.value_or(at) != at) return false;
  if (buffer.alias && at != offsets[buffer.alias->of] + buffer.alias->offset) return false;
  bool leads = !buffer.alias;
  for (const std::vector<int>& run : problem.adjacent) {
    const auto found = std::find(run.begin() + 1, run.end(), number);
    if (found == run.end()) continue;
    leads = false;
    if (at != offsets[found[-1]] + problem.buffers[found[-1]].size) return false;
  }
  if (leads && at % problem.alignment != 0) return false;
  for (size_t other = 0; other < number; ++other) {
    if (buffers_collide(problem, offsets, other, number)) return false;
  }
  return true;
}

inline bool all_lie_well(const BufferProblem& problem, const std::vector<int64_t>& offsets) {
  for (size_t number = 0; number < offsets.size(); ++number) {
    if (!lies_well(problem, offsets, number)) return false;
  }
  return offsets.size() == problem.buffers.size();
}

// Tries every offset for each buffer after those that `offsets` has.
inline bool can_fit(const BufferProblem& problem, int64_t size, std::vector<int64_t> offsets = {}) {
  const size_t number = offsets.size();
  if (number == problem.buffers.size()) return true;
  for (offsets.push_back(0); offsets[number] + problem.buffers[number].size <= size;
       ++offsets[number]) {
    if (lies_well(problem, offsets, number) && can_fit(problem, size, offsets)) return true;
  }
  return false;
}

// Buffers that fill a square of this side with no hole. They are cut from it at random, as halves
// and as pinwheels of five.
inline BufferProblem perfect_packing(size_t buffers, int64_t side, unsigned seed) {
  std::mt19937 random(seed);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random()) % limit; };
  std::vector<Buffer> boxes = {{.upper = side, .size = side}};
  while (boxes.size() < buffers) {
    const int64_t chosen = below(std::ssize(boxes));
    const int64_t lower = boxes[chosen].lower;
    const int64_t upper = boxes[chosen].upper;
    const int64_t size = boxes[chosen].size;
    if (upper - lower < 3 || size < 3) continue;
    const int64_t early = lower + 1 + below(upper - lower - 2);
    const int64_t late = early + 1 + below(upper - early - 1);
    const int64_t low = 1 + below(size - 2);
    const int64_t high = low + 1 + below(size - low - 1);
    const std::vector<std::vector<Buffer>> cuts = {
        {{"", lower, early, size}, {"", early, upper, size}},
        {{"", lower, upper, low}, {"", lower, upper, size - low}},
        {{"", lower, late, low},
         {"", late, upper, high},
         {"", early, upper, size - high},
         {"", lower, early, size - low},
         {"", early, late, high - low}}};
    const std::vector<Buffer>& cut = cuts[below(3)];
    boxes.erase(boxes.begin() + chosen);
    boxes.insert(boxes.end(), cut.begin(), cut.end());
  }
  for (size_t number = 0; number < boxes.size(); ++number)
    boxes[number].id = std::to_string(number);
  return {boxes};
}

}  // namespace shardplan
