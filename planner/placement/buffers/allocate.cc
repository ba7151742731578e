#include "planner/placement/buffers/allocate.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "planner/placement/buffers/packing.h"
#include "planner/placement/buffers/validate.h"

namespace shardplan {
namespace {

std::vector<int64_t> buffer_offsets(const BufferProblem& problem, const buffers::Regions& regions,
                                    const buffers::Offsets& arena,
                                    const buffers::Offsets& variables) {
  std::vector<int64_t> offsets;
  offsets.reserve(problem.buffers.size());
  for (int buffer = 0; buffer < count(problem.buffers); ++buffer) {
    const buffers::Seat seat = regions.seats[buffer];
    const buffers::Offsets& blocks = problem.buffers[buffer].is_variable ? variables : arena;
    offsets.push_back(blocks[seat.block] + seat.offset);
  }
  return offsets;
}

// Each block that is not fixed lies above all the others.
buffers::Offsets without_reuse(const buffers::Region& region) {
  int64_t top = 0;
  for (const buffers::Block& block : region.blocks) {
    top = std::max(top, block.fixed.value_or(0) + block.size);
  }
  buffers::Offsets offsets;
  offsets.reserve(region.blocks.size());
  for (const buffers::Block& block : region.blocks) {
    offsets.push_back(block.fixed.value_or(block.aligned(top)));
    top = std::max(top, offsets.back() + block.size);
  }
  return offsets;
}

// What overlaps even without reuse is the problem's own doing.
void refuse_forced_overlap(const BufferProblem& problem, const buffers::Regions& regions,
                           const std::stop_token& stop) {
  const bool has_constraints =
      !problem.adjacent.empty() || std::ranges::any_of(problem.buffers, [](const Buffer& one) {
        return one.offset || one.alias;
      });
  if (!has_constraints) return;
  const std::vector<int64_t> offsets = buffer_offsets(
      problem, regions, without_reuse(regions.arena), without_reuse(regions.variables));
  if (const auto fault = layout_fault(problem, offsets, stop)) {
    refuse("by their fixed offsets or adjacency, {}", *fault);
  }
}

std::string shortfall_text(const Allocation& found, int64_t variables_bound, int64_t capacity) {
  const int64_t least = found.lower_bound + variables_bound;
  const int64_t best = found.size + found.variables_size;
  if (least > capacity) {
    return fmt::format(
        "the buffers cannot fit in {} bytes: they need at least {}, which is {} more; the best "
        "layout found takes {}",
        capacity, least, least - capacity, best);
  }
  return fmt::format(
      "no layout within {} bytes was found, though one may exist: the best takes {}, which is {} "
      "more, and the lower bound is {}; give the search more with --time-limit or --work",
      capacity, best, best - capacity, least);
}

}  // namespace

Allocation allocate(const BufferProblem& problem, const AllocationOptions& options) {
  check_buffers(problem);
  const buffers::Regions regions = buffers::regions_of(problem, options.stop);
  refuse_forced_overlap(problem, regions, options.stop);

  // Only alignments and fixed offsets leave the variables anything to search for.
  constexpr int64_t kVariablesWork = 20'000'000;
  buffers::Effort brief(std::min(options.work_budget, kVariablesWork), std::nullopt, options.stop);
  const buffers::Packing variables = pack(regions.variables, std::nullopt, options.seed, brief);

  buffers::Effort effort(options.work_budget, options.deadline, options.stop);
  std::optional<int64_t> room;
  if (options.capacity) room = *options.capacity - variables.size;
  const buffers::Packing arena = pack(regions.arena, room, options.seed, effort);

  Allocation found = {.offsets = buffer_offsets(problem, regions, arena.offsets, variables.offsets),
                      .size = arena.size,
                      .lower_bound = arena.lower_bound,
                      .live_load = live_load(regions.arena),
                      .heuristic_size = arena.heuristic_size,
                      .variables_size = variables.size,
                      .work = effort.spent(),
                      .out_of_time = effort.was_cut_short()};
  if (const auto fault = layout_fault(problem, found.offsets, options.stop)) {
    throw std::logic_error("the memory plan failed its check: " + *fault);
  }
  if (options.capacity && found.size + found.variables_size > *options.capacity) {
    throw NoSolution(shortfall_text(found, variables.lower_bound, *options.capacity));
  }
  return found;
}

}  // namespace shardplan
