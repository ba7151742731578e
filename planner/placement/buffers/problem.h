// Buffers with lifetimes, to be given offsets in one arena.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace shardplan {

// It lives over the half-open time [lower, upper). Buffers that live together may not overlap.
struct Buffer {
  std::string id;
  int64_t lower = 0;
  int64_t upper = 0;
  int64_t size = 0;
  bool is_variable = false;  // it lies in a region of its own, which is never reused
  bool operator==(const Buffer&) const = default;
};

struct BufferProblem {
  std::vector<Buffer> buffers;
  // Each lists buffers that lie end to end in this order, as those of a collective's bucket do.
  std::vector<std::vector<int>> adjacent;
  bool operator==(const BufferProblem&) const = default;
};

}  // namespace shardplan
