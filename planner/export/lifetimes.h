// Records buffers as a program writes and reads them. Each lives until it is last read.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "planner/placement/buffers/problem.h"

namespace shardplan {

using BufferId = int;

// For what takes no bytes of its own.
constexpr BufferId kNoBuffer = -1;

class Lifetimes {
 public:
  // What is written and read between two ticks is live together.
  void tick() { ++now_; }

  // A name that is taken gets a number. Throws BadInput past the limit on buffers.
  BufferId write(const std::string& name, int64_t bytes);
  BufferId add_variable(const std::string& name, int64_t bytes);
  void read(BufferId buffer);

  // Leaves out those that already lie beside others.
  void keep_adjacent(std::vector<BufferId> buffers);

  BufferProblem finish() &&;

 private:
  BufferProblem problem_;
  std::vector<bool> is_adjacent_;
  std::unordered_map<std::string, int> names_;
  int64_t now_ = 0;
};

}  // namespace shardplan
