#include "planner/placement/buffers/allocate.h"

#include <random>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "planner/placement/buffers/buffer_file.h"
#include "planner/placement/buffers/core_search.h"
#include "planner/placement/buffers/first_fit.h"
#include "planner/placement/buffers/ordering.h"
#include "planner/placement/buffers/stacking.h"
#include "planner/placement/buffers/validate.h"
#include "tests/planner/placement/buffer_layouts.h"
#include "tests/support/property.h"

namespace shardplan {
namespace {

enum class BufferKinds : uint8_t { kPlain, kSolid, kShaped, kAll };

void draw_buffer_shape(BufferProblem& problem, Buffer& buffer) {
  const int number = count(problem.buffers);
  const int shape = draw(0, 6);
  if (shape == 1 || shape == 2) {
    const int lower = draw(static_cast<int>(buffer.lower), static_cast<int>(buffer.upper) - 1);
    const int begin = draw(0, static_cast<int>(buffer.size));
    buffer.gaps = {{lower, lower + 1, begin, draw(begin, static_cast<int>(buffer.size))}};
  } else if (shape == 3 && number > 0) {
    const int base = draw(0, number - 1);
    buffer.size = std::min(buffer.size, problem.buffers[base].size);
    buffer.alias = {base, draw(0, static_cast<int>(problem.buffers[base].size - buffer.size))};
    buffer.is_variable = problem.buffers[base].is_variable;
  } else if (shape == 4 && number > 0) {
    problem.adjacent.push_back({number - 1, number});
    buffer.is_variable = problem.buffers.back().is_variable;
  }
}

BufferProblem draw_buffers(int most, BufferKinds kinds) {
  BufferProblem problem;
  if (kinds != BufferKinds::kPlain) problem.alignment = draw_from<int>({1, 1, 1, 2});
  for (int number = draw(1, most); number > 0; --number) {
    Buffer buffer = {.id = fmt::format("b,{}", number), .lower = draw(0, most - 2)};
    buffer.upper = buffer.lower + draw(1, 4);
    buffer.size = draw(kinds == BufferKinds::kAll ? 0 : 1, 3);
    if (kinds != BufferKinds::kPlain) {
      buffer.alignment = draw_from<int>({1, 1, 1, 1, 1, 2, 3});
      if (draw(0, 2 * most) == 1) buffer.offset = buffer.alignment * problem.alignment * draw(0, 2);
      if (draw(0, 7) == 1) buffer.hint = draw(0, 5);
    }
    buffer.is_variable = kinds == BufferKinds::kAll && draw(0, 4) == 1;
    if (kinds >= BufferKinds::kShaped) draw_buffer_shape(problem, buffer);
    problem.buffers.push_back(buffer);
  }
  RC_LOG() << "alignment " << problem.alignment << "\n"
           << write_buffers(problem, std::vector<int64_t>(problem.buffers.size()));
  return problem;
}

Allocation allocate_or_discard(const BufferProblem& problem) {
  try {
    return allocate(problem, {.work_budget = 5'000'000});
  } catch (const BadInput&) {
    RC_DISCARD("its links, alignments and fixed offsets contradict");
  }
}

TEST_CASE("small problems get the least size that trying every offset finds") {
  const BufferKinds kinds =
      GENERATE(BufferKinds::kPlain, BufferKinds::kSolid, BufferKinds::kShaped);
  check_property(300, [&] {
    const BufferProblem problem = draw_buffers(5, kinds);
    const Allocation found = allocate_or_discard(problem);
    RC_ASSERT(all_lie_well(problem, found.offsets));
    RC_ASSERT(can_fit(problem, found.size, found.offsets));
    RC_ASSERT(found.is_optimal());
    RC_ASSERT_FALSE(can_fit(problem, found.size - 1));
    RC_ASSERT(allocate(problem, {.capacity = found.size}).size == found.size);
    RC_ASSERT_THROWS_AS(allocate(problem, {.capacity = found.size - 1}), NoSolution);
  });
}

TEST_CASE("the searches with and without pruning agree on what fits") {
  const BufferKinds kinds = GENERATE(BufferKinds::kPlain, BufferKinds::kSolid);
  check_property(400, [&] {
    const BufferProblem problem = draw_buffers(9, kinds);
    const int64_t size = allocate_or_discard(problem).size - draw(0, 1);
    for (const auto& part : independent_parts(buffers::regions_of(problem, {}).arena)) {
      buffers::Effort effort(kUnlimitedAllocationWork, std::nullopt, {});
      const auto verdict = buffers::OrderingSearch(part.region, size, effort).run(2'000'000);
      RC_PRE(verdict != buffers::Verdict::kOpen);
      RC_ASSERT(buffers::StackingSearch(part.region, size, 0, effort).run(1'000'000'000) ==
                verdict);
      std::vector<bool> core;
      RC_ASSERT(buffers::CoreSearch(part.region, core, size, 0, effort).run(1'000'000'000) ==
                verdict);
    }
  });
}

TEST_CASE("any buffers get a valid layout, which reads back as it was written") {
  check_property(200, [] {
    const BufferProblem problem = draw_buffers(25, BufferKinds::kAll);
    const Allocation found = allocate_or_discard(problem);
    RC_ASSERT(all_lie_well(problem, found.offsets));
    int64_t size = 0;
    int64_t variables_size = 0;
    BufferProblem fixed = problem;
    for (int number = 0; number < count(problem.buffers); ++number) {
      int64_t& end = problem.buffers[number].is_variable ? variables_size : size;
      end = std::max(end, found.offsets[number] + problem.buffers[number].size);
      fixed.buffers[number].offset = found.offsets[number];
    }
    RC_ASSERT(found.size == size && found.variables_size == variables_size);
    RC_ASSERT(found.live_load <= found.lower_bound && found.lower_bound <= size);
    RC_ASSERT(size <= found.heuristic_size);
    std::vector<std::string> warnings;
    fixed.alignment = 1;
    RC_ASSERT(read_buffers(write_buffers(problem, found.offsets), warnings) == fixed);
    RC_ASSERT(allocate(fixed).offsets == found.offsets);
  });
}

TEST_CASE("the product's validator agrees with one that looks at every byte") {
  check_property(600, [] {
    const BufferProblem problem = draw_buffers(8, BufferKinds::kAll);
    std::vector<int64_t> offsets = allocate_or_discard(problem).offsets;
    offsets[draw(0, count(offsets) - 1)] += draw(-3, 3);
    RC_ASSERT(layout_fault(problem, offsets).has_value() != all_lie_well(problem, offsets));
  });
}

TEST_CASE("the search fills a square with no hole, where the heuristic cannot") {
  const unsigned seed = GENERATE(range(0U, 12U));
  const BufferProblem problem = perfect_packing(80, 1000, seed);
  const Allocation found = allocate(problem, {.capacity = 1000, .seed = seed});
  CHECK(found.heuristic_size > 1000);
  CHECK(found.size == 1000);
  CHECK(found.is_optimal());
  CHECK(all_lie_well(problem, found.offsets));
  CHECK(found == allocate(problem, {.capacity = 1000, .seed = seed}));
}

TEST_CASE("a few hard buffers among thousands of easy ones still reach the live load") {
  BufferProblem problem = perfect_packing(60, 1000, 1);
  problem.buffers.push_back({"throughout", 0, 20'000, 7});
  for (int time = 999; time < 12'000; ++time) {
    problem.buffers.push_back(
        {fmt::format("t{}", time), time + 1, time + 2 + (time % 9), 1 + (time % 50)});
  }
  const Allocation found = allocate(problem);
  CHECK(found.heuristic_size > 1007);
  CHECK(found.size == 1007);
}

TEST_CASE("a thorough first fit skips holes only once its effort is over") {
  std::mt19937 random(1);
  const auto below = [&](unsigned limit) { return static_cast<int64_t>(random() % limit); };
  BufferProblem problem;
  for (int number = 0; number < 3000; ++number) {
    const int64_t lower = below(500);
    problem.buffers.push_back(
        {std::to_string(number), lower, lower + 1 + below(200), 1 + below(999)});
  }
  const buffers::Region region = buffers::regions_of(problem, {}).arena;
  const auto fit_within = [&](int64_t work) {
    buffers::Effort effort(work, std::nullopt, {});
    return first_fit(region, blocks_in_order(region, buffers::Order::kLongest),
                     fixed_offsets(region), buffers::Probing::kThorough, effort);
  };
  const buffers::Fit whole = fit_within(kUnlimitedAllocationWork);
  const buffers::Fit cut = fit_within(1'000'000);
  CHECK(!whole.has_skipped_holes);
  CHECK(cut.has_skipped_holes);
  CHECK(size_of(region, whole.offsets) < size_of(region, cut.offsets));
  CHECK(!layout_fault(problem, whole.offsets, {}));
  CHECK(!layout_fault(problem, cut.offsets, {}));
}

TEST_CASE("hints are kept when they fit") {
  const BufferProblem problem = {{{.id = "a", .upper = 2, .size = 4, .hint = 6},
                                  {.id = "b", .upper = 2, .size = 2, .hint = 1}}};
  CHECK(allocate(problem, {.capacity = 10}).offsets == std::vector<int64_t>{6, 1});
  CHECK(allocate(problem, {.capacity = 9}).size == 6);
}

TEST_CASE("a capacity that is not met says by how much, and whether that is proven") {
  BufferProblem problem = perfect_packing(80, 1000, 0);
  CHECK_THROWS_WITH(allocate(problem, {.capacity = 990}),
                    mentions("cannot fit in 990 bytes: they need at least 1000, which is 10 more"));
  CHECK_THROWS_WITH(allocate(problem, {.capacity = 1000, .work_budget = 0}),
                    mentions("though one may exist"));
  problem.buffers.push_back({.id = "weights", .size = 50, .is_variable = true});
  CHECK_THROWS_WITH(allocate(problem, {.capacity = 1000}), mentions("which is 50 more"));
  CHECK(allocate(problem, {.capacity = 1050}).variables_size == 50);
}

TEST_CASE("a deadline leaves the heuristic's answer, and a caller that leaves gets none") {
  const BufferProblem problem = perfect_packing(400, 100'000, 0);
  const Allocation found = allocate(problem, {.deadline = std::chrono::steady_clock::now()});
  CHECK(found.out_of_time);
  CHECK(all_lie_well(problem, found.offsets));
  std::stop_source source;  // NOLINT(misc-const-correctness): const only in libstdc++
  source.request_stop();
  CHECK_THROWS_AS(allocate(problem, {.stop = source.get_token()}), Cancelled);
}

}  // namespace
}  // namespace shardplan
