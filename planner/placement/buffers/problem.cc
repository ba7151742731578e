#include "planner/placement/buffers/problem.h"

#include <string_view>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/text.h"

namespace shardplan {
namespace {

void check_buffer_field(std::string_view field, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most) {
    refuse("{} must be from {} to {}, not {}", field, least, most, value);
  }
}

}  // namespace

void check_alias(const BufferProblem& problem, const Buffer& buffer) {
  if (!buffer.alias) return;
  const BufferAlias alias = *buffer.alias;
  check_buffer_field("alias_of", alias.of, 0, count(problem.buffers) - 1);
  check_buffer_field("alias_offset", alias.offset, 0, kMostBufferBytes);
  const Buffer& base = problem.buffers[alias.of];
  if (alias.offset + buffer.size > base.size) {
    refuse("it is an alias of bytes {} to {} of {}, which has {}", alias.offset,
           alias.offset + buffer.size, in_quotes(base.id), base.size);
  }
}

void check_buffer(const Buffer& buffer) {
  check_buffer_field("lower", buffer.lower, -kLatestBufferTime, kLatestBufferTime);
  check_buffer_field("upper", buffer.upper, -kLatestBufferTime, kLatestBufferTime);
  if (buffer.upper < buffer.lower) {
    refuse("its life ends at {}, before it begins at {}", buffer.upper, buffer.lower);
  }
  check_buffer_field("size", buffer.size, 0, kMostBufferBytes);
  check_buffer_field("alignment", buffer.alignment, 1, kMostBufferAlignment);
  check_buffer_field("offset", buffer.offset.value_or(0), 0, kMostBufferBytes);
  if (buffer.offset && *buffer.offset % buffer.alignment != 0) {
    refuse("its offset {} is no multiple of its alignment {}", *buffer.offset, buffer.alignment);
  }
  check_buffer_field("hint", buffer.hint.value_or(0), 0, kMostBufferBytes);
  int64_t time = buffer.lower;
  for (const BufferGap& gap : buffer.gaps) {
    if (gap.lower < time || gap.upper < gap.lower || gap.upper > buffer.upper) {
      refuse("the gap [{}, {}) must lie in its life [{}, {}), apart from its other gaps", gap.lower,
             gap.upper, buffer.lower, buffer.upper);
    }
    if (gap.begin < 0 || gap.end < gap.begin || gap.end > buffer.size) {
      refuse("a gap keeps the bytes {}:{}, which are not among its {}", gap.begin, gap.end,
             buffer.size);
    }
    time = gap.upper;
  }
}

void check_buffers(const BufferProblem& problem) {
  check_buffer_field("alignment (--alignment)", problem.alignment, 1, kMostBufferAlignment);
  int64_t items = 0;
  int64_t bytes = 0;
  for (const Buffer& buffer : problem.buffers) {
    try {
      check_buffer(buffer);
      check_alias(problem, buffer);
    } catch (const BadInput& error) {
      refuse("buffer {}: {}", in_quotes(buffer.id), error.what());
    }
    items += 1 + count(buffer.gaps);
    bytes += buffer.size;
    if (items > kMostBuffers) refuse("the limit is {} buffers and gaps", kMostBuffers);
    if (bytes > kMostBufferBytes) {
      refuse("the sizes add up to more than the limit of {} bytes", kMostBufferBytes);
    }
  }
  for (const std::vector<int>& run : problem.adjacent) {
    for (const int buffer : run) {
      check_buffer_field("an adjacent buffer", buffer, 0, count(problem.buffers) - 1);
    }
  }
}

std::vector<int> alias_roots(const BufferProblem& problem) {
  std::vector<int> roots(problem.buffers.size(), -1);
  std::vector<int> chain;
  for (int start = 0; start < count(roots); ++start) {
    chain.assign(1, start);
    while (roots[chain.back()] < 0) {
      const Buffer& buffer = problem.buffers[chain.back()];
      if (chain.size() > roots.size()) refuse("{} is an alias of itself", in_quotes(buffer.id));
      if (buffer.alias) {
        chain.push_back(buffer.alias->of);
      } else {
        roots[chain.back()] = chain.back();
      }
    }
    for (const int buffer : chain) roots[buffer] = roots[chain.back()];
  }
  return roots;
}

std::vector<bool> leading_buffers(const BufferProblem& problem) {
  std::vector<bool> leads;
  leads.reserve(problem.buffers.size());
  for (const Buffer& buffer : problem.buffers) leads.push_back(!buffer.alias);
  for (const std::vector<int>& run : problem.adjacent) {
    for (int at = 1; at < count(run); ++at) leads[run[at]] = false;
  }
  return leads;
}

std::vector<BufferGap> stretches_in_use(const Buffer& buffer) {
  std::vector<BufferGap> stretches;
  const auto add = [&](const BufferGap& one) {
    if (one.lower < one.upper && one.begin < one.end) stretches.push_back(one);
  };
  int64_t time = buffer.lower;
  for (const BufferGap& gap : buffer.gaps) {
    add({time, gap.lower, 0, buffer.size});
    add(gap);
    time = gap.upper;
  }
  add({time, buffer.upper, 0, buffer.size});
  return stretches;
}

}  // namespace shardplan
