#include "planner/placement/buffers/validate.h"

#include <algorithm>
#include <map>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/text.h"

namespace shardplan {
namespace {

struct BytesInUse {
  BufferGap stretch;  // in the region's addresses
  int buffer = 0;
};

std::vector<BytesInUse> uses_in_region(const BufferProblem& problem,
                                       std::span<const int64_t> offsets, bool of_variables) {
  std::vector<BytesInUse> uses;
  for (int number = 0; number < count(offsets); ++number) {
    const Buffer& buffer = problem.buffers[number];
    if (buffer.is_variable != of_variables || buffer.size == 0) continue;
    for (const BufferGap& one :
         of_variables ? std::vector<BufferGap>{{0, 1, 0, buffer.size}} : stretches_in_use(buffer)) {
      const int64_t offset = offsets[number];
      uses.push_back({{one.lower, one.upper, offset + one.begin, offset + one.end}, number});
    }
  }
  std::ranges::stable_sort(uses, {}, [](const BytesInUse& use) { return use.stretch.lower; });
  return uses;
}

// Goes through time, and remembers for each run of bytes who holds it longest.
std::optional<std::string> overlap_fault(const BufferProblem& problem,
                                         const std::vector<BytesInUse>& uses,
                                         const std::stop_token& stop) {
  struct Holder {
    int buffer = -1;
    int64_t until = -kLatestBufferTime;
  };
  const std::vector<int> roots = alias_roots(problem);
  std::map<int64_t, Holder> holders = {{0, {}}};
  const auto run_from = [&](int64_t byte) {
    const auto next = holders.upper_bound(byte);
    return holders.try_emplace(next, byte, std::prev(next)->second);
  };
  for (const auto& [use, buffer] : uses) {
    throw_if_stopped(stop);
    const auto end = run_from(use.end);
    const auto begin = run_from(use.begin);
    for (auto run = begin; run != end; ++run) {
      Holder& holder = run->second;
      if (holder.until > use.lower && roots[holder.buffer] != roots[buffer]) {
        return fmt::format("{} and {} overlap while both live",
                           in_quotes(problem.buffers[holder.buffer].id),
                           in_quotes(problem.buffers[buffer].id));
      }
      if (holder.until <= use.upper) holder = {buffer, use.upper};
      if (run != begin && std::prev(run)->second.buffer == holder.buffer &&
          std::prev(run)->second.until == holder.until) {
        run = std::prev(holders.erase(run));
      }
    }
  }
  return std::nullopt;
}

std::optional<std::string> link_fault(const BufferProblem& problem,
                                      std::span<const int64_t> offsets) {
  const std::vector<bool> leads = leading_buffers(problem);
  for (int number = 0; number < count(offsets); ++number) {
    const Buffer& buffer = problem.buffers[number];
    const int64_t offset = offsets[number];
    if (offset < 0 || buffer.offset.value_or(offset) != offset) {
      return fmt::format("{} may not lie at {}", in_quotes(buffer.id), offset);
    }
    if (offset % buffer.alignment != 0 || (leads[number] && offset % problem.alignment != 0)) {
      return fmt::format("{} is not aligned", in_quotes(buffer.id));
    }
    if (buffer.alias && offset != offsets[buffer.alias->of] + buffer.alias->offset) {
      return fmt::format("{} is apart from the buffer that it is an alias of",
                         in_quotes(buffer.id));
    }
  }
  for (const std::vector<int>& run : problem.adjacent) {
    for (int at = 1; at < count(run); ++at) {
      if (offsets[run[at]] == offsets[run[at - 1]] + problem.buffers[run[at - 1]].size) continue;
      return fmt::format("{} is apart from the buffer that it follows",
                         in_quotes(problem.buffers[run[at]].id));
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> layout_fault(const BufferProblem& problem,
                                        std::span<const int64_t> offsets,
                                        const std::stop_token& stop) {
  if (offsets.size() != problem.buffers.size()) return "there is not one offset for each buffer";
  if (auto fault = link_fault(problem, offsets)) return fault;
  if (auto fault = overlap_fault(problem, uses_in_region(problem, offsets, true), stop))
    return fault;
  return overlap_fault(problem, uses_in_region(problem, offsets, false), stop);
}

}  // namespace shardplan
