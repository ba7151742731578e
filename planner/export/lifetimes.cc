#include "planner/export/lifetimes.h"

#include "base/arithmetic.h"
#include "base/errors.h"

namespace shardplan {
namespace {

constexpr int kMostStepBuffers = 1'000'000;

}  // namespace

BufferId Lifetimes::write(const std::string& name, int64_t bytes) {
  if (bytes == 0) return kNoBuffer;
  if (count(problem_.buffers) == kMostStepBuffers) {
    refuse(
        "this rank's step has more buffers than the limit of {}; fewer micro-batches or more "
        "stages would help",
        kMostStepBuffers);
  }
  std::string id = name;
  while (!names_.try_emplace(id, 1).second) id = fmt::format("{} #{}", name, ++names_[name]);
  problem_.buffers.push_back(
      {.id = std::move(id), .lower = now_, .upper = now_ + 1, .size = bytes});
  is_adjacent_.push_back(false);
  return count(problem_.buffers) - 1;
}

BufferId Lifetimes::add_variable(const std::string& name, int64_t bytes) {
  const BufferId buffer = write(name, bytes);
  if (buffer != kNoBuffer) problem_.buffers[buffer].is_variable = true;
  return buffer;
}

void Lifetimes::read(BufferId buffer) {
  if (buffer != kNoBuffer) problem_.buffers[buffer].upper = now_ + 1;
}

void Lifetimes::keep_adjacent(std::vector<BufferId> buffers) {
  std::erase_if(buffers, [&](BufferId buffer) {
    if (buffer == kNoBuffer || is_adjacent_[buffer]) return true;
    is_adjacent_[buffer] = true;
    return false;
  });
  if (buffers.size() > 1) problem_.adjacent.push_back(std::move(buffers));
}

BufferProblem Lifetimes::finish() && {
  for (Buffer& buffer : problem_.buffers) {
    if (buffer.is_variable) buffer.upper = now_ + 1;
  }
  return std::move(problem_);
}

}  // namespace shardplan
