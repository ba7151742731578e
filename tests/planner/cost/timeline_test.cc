#include "planner/cost/timeline.h"

#include "tests/support/property.h"

namespace shardplan {
namespace {

// Four blocks, each 10 seconds forward and 20 backward.
Timeline four_blocks(BackgroundTraffic traffic, int64_t micro_batches = 1, double overlap = 1) {
  return run_timeline(std::vector<TimedBlock>{{4, 10, 20, traffic}}, micro_batches, overlap);
}

double draw_seconds() { return draw_from<double>({0, 0, 1, 2, 5, 20}); }

TEST_CASE("Without traffic a step is its compute") {
  CHECK(four_blocks({}, 3).busy == 360);
  CHECK(four_blocks({}, 3).exposed == 0);
}

TEST_CASE("Quick traffic shows only before the first block and after the last") {
  CHECK(four_blocks({.gather = 3}).exposed == 3);
  CHECK(four_blocks({.gather = 3}).hidden == 9);
  CHECK(four_blocks({.regather = 3}).exposed == 0);
  CHECK(four_blocks({.reduce = 5}).exposed == 5);
}

TEST_CASE("Slow traffic holds up every block") {
  CHECK(four_blocks({.gather = 15}).exposed == 15 + (3 * 5));
  CHECK(four_blocks({.regather = 25}).exposed == 15 + (3 * 5));
  CHECK(four_blocks({.reduce = 30}).exposed == 30 + (3 * 10));
}

TEST_CASE("Sharded traffic is paid every micro-batch, and a sync or an update once") {
  CHECK(four_blocks({.gather = 3, .reduce = 5}, 7).exposed == 7 * 8);
  CHECK(four_blocks({.sync = 5, .update = 3}, 7).exposed == 8);
}

TEST_CASE("What does not overlap slows the compute beside it") {
  CHECK(four_blocks({.reduce = 4}, 1, 0.75).exposed == 4 + 3);
}

TEST_CASE("A step is no shorter than either stream, and no longer than both in turn") {
  check_property(300, [] {
    const int micro_batches = draw(1, 4);
    std::vector<TimedBlock> blocks(draw(1, 4));
    double compute = 0;
    double traffic = 0;
    for (TimedBlock& block : blocks) {
      block = {draw(1, 3),
               draw_seconds(),
               draw_seconds(),
               {draw_seconds(), draw_seconds(), draw_seconds(), draw_seconds(), draw_seconds()}};
      const auto [gather, regather, reduce, sync, update] = block.traffic;
      compute += block.repeats * micro_batches * (block.forward + block.backward);
      traffic += block.repeats * ((micro_batches * (gather + regather + reduce)) + sync + update);
    }
    const Timeline step = run_timeline(blocks, micro_batches, draw_from<double>({1, 0.5, 0}));
    RC_ASSERT(step.busy == compute);
    RC_ASSERT(step.busy + step.exposed >= std::max(compute, traffic));
    RC_ASSERT(step.hidden >= 0.0);
    RC_ASSERT(step.exposed + step.hidden == traffic);
  });
}

}  // namespace
}  // namespace shardplan
