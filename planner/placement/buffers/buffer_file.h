// Buffers as people give them: named, and in MiniMalloc's CSV.
#pragma once

#include <cstdint>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "planner/placement/buffers/problem.h"

namespace shardplan {

// A buffer that names the others that it is tied to.
struct NamedBuffer {
  Buffer buffer;
  std::string alias_of;
  int64_t alias_offset = 0;
  std::string after;
  int64_t number = 0;  // of its line, or of its place in a list
};

// Throws BadInput that begins with `unit` and a buffer's number, as in "line 7".
BufferProblem link_buffers(std::vector<NamedBuffer> named, std::string_view unit);

// Throws BadInput with a line number. Adds warnings for the columns that it ignores.
BufferProblem read_buffers(std::string_view text, std::vector<std::string>& warnings,
                           const std::stop_token& stop = {});

// With only the optional columns that it needs. Read again, the offsets are fixed ones.
std::string write_buffers(const BufferProblem& problem, std::span<const int64_t> offsets);

}  // namespace shardplan
