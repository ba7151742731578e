// Buffers with lifetimes, to be given offsets in one arena.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shardplan {

constexpr int kMostBuffers = 2'000'000;                 // a gap counts as one more
constexpr int64_t kMostBufferBytes = int64_t{1} << 53;  // of each buffer, and of all together
constexpr int64_t kLatestBufferTime = int64_t{1} << 62;
constexpr int64_t kMostBufferAlignment = int64_t{1} << 30;

// Over [lower, upper) only the bytes [begin, end) of a buffer are in use; by default none.
struct BufferGap {
  int64_t lower = 0;
  int64_t upper = 0;
  int64_t begin = 0;
  int64_t end = 0;
  bool operator==(const BufferGap&) const = default;
};

// A buffer's bytes are those of buffer `of`, from `offset` on.
struct BufferAlias {
  int of = 0;
  int64_t offset = 0;
  bool operator==(const BufferAlias&) const = default;
};

// It lives over the half-open time [lower, upper). Buffers that live together may not overlap,
// unless they are aliases of one buffer.
struct Buffer {
  std::string id;
  int64_t lower = 0;
  int64_t upper = 0;
  int64_t size = 0;
  bool is_variable = false;  // it lies in a region of its own, which is never reused
  int64_t alignment = 1;
  std::optional<int64_t> offset;  // it must lie here
  std::optional<int64_t> hint;    // a place to try first
  std::vector<BufferGap> gaps;    // in order of time
  std::optional<BufferAlias> alias;
  bool operator==(const Buffer&) const = default;
};

struct BufferProblem {
  std::vector<Buffer> buffers;
  // Each lists buffers that lie end to end in this order, as those of a collective's bucket do.
  std::vector<std::vector<int>> adjacent;
  // For each buffer that is no alias and follows no other.
  int64_t alignment = 1;
  bool operator==(const BufferProblem&) const = default;
};

// Throws BadInput if the buffer makes no sense, whatever the others are.
void check_buffer(const Buffer& buffer);

// Likewise if it is an alias that does not lie within its base.
void check_alias(const BufferProblem& problem, const Buffer& buffer);

// Likewise for all of them, their links and the limits above.
void check_buffers(const BufferProblem& problem);

// For each buffer, the one at the end of its chain of aliases. Throws BadInput for a circle.
std::vector<int> alias_roots(const BufferProblem& problem);

// For each buffer, whether it is no alias and follows no other.
std::vector<bool> leading_buffers(const BufferProblem& problem);

// The bytes of a buffer that are in use over each stretch of its life. None is empty.
std::vector<BufferGap> stretches_in_use(const Buffer& buffer);

}  // namespace shardplan
