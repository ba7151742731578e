#include "planner/explain/step_timeline.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/errors.h"
#include "tests/planner/explain/explained_plans.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

StepTimeline played(const Explained& explained) {
  return play_step(explained.decisions, explained.breakdown.ledger);
}

int64_t fullest_on(const Track& track) {
  int64_t most = 0;
  for (const HeldMemory& held : track.held) most = std::max(most, total(held.memory));
  return most;
}

// The turns that begin before their input is there, or that are missing.
int broken_dependencies(const Plan& plan, const StepTimeline& timeline) {
  std::map<std::tuple<int64_t, bool, int64_t>, TimedTurn> turns;
  for (const Track& track : timeline.tracks) {
    for (const TimedTurn& timed : track.turns) {
      turns[{timed.turn.micro_batch, timed.turn.is_forward, timed.turn.stage}] = timed;
    }
  }
  const int stages = count(plan.stages);
  int broken = 0;
  for (int64_t micro_batch = 0; micro_batch < plan.micro_batches; ++micro_batch) {
    double ready = 0;
    for (int hop = 0; hop < 2 * stages; ++hop) {
      const TimedTurn& timed =
          turns.at({micro_batch, hop < stages, std::min(hop, (2 * stages) - 1 - hop)});
      if (timed.begin < ready) ++broken;
      ready = timed.end;
    }
  }
  return broken;
}

// All the time in which the position does not wait for another.
double busy_on(const Plan& plan, const StepTimeline& timeline, const Track& track) {
  double busy = track.optimizer_end - track.closing_begin;
  double free = 0;
  int overlaps = 0;
  for (const auto& [turn, begin, end] : track.turns) {
    const TurnShape& shape = timeline.shapes[turn.stage].of(turn, plan.micro_batches);
    if (begin - shape.lead < free - 1e-12) ++overlaps;
    free = end + shape.trail;
    busy += shape.lead + (end - begin) + shape.trail;
  }
  CHECK(overlaps == 0);
  CHECK(track.closing_begin >= free);
  return busy;
}

TEST_CASE("turns wait for their inputs, never overlap, and take what the estimate gives them") {
  int index = 0;
  for (const Plan& plan : varied_plans()) {
    CAPTURE(index++);
    const Explained explained(plan);
    const StepTimeline timeline = played(explained);
    REQUIRE(timeline.skipped_micro_batches == 0);
    CHECK(broken_dependencies(plan, timeline) == 0);
    for (int position = 0; position < plan.degrees.pp; ++position) {
      const double bubble = explained.breakdown.positions[position].time.bubble;
      CHECK(busy_on(plan, timeline, timeline.tracks[position]) ==
            Approx(plan.estimate.step_seconds - bubble).epsilon(1e-9));
    }
    if (plan.degrees.pp == 1)
      CHECK(timeline.seconds == Approx(plan.estimate.step_seconds).epsilon(1e-9));
  }
}

TEST_CASE("memory starts and ends with the training state, and peaks as the estimate says") {
  int index = 0;
  for (const Plan& plan : varied_plans()) {
    CAPTURE(index++, plan.degrees.pp, plan.degrees.virtual_stages);
    const Explained explained(plan);
    const StepTimeline timeline = played(explained);
    for (int position = 0; position < plan.degrees.pp; ++position) {
      const Track& track = timeline.tracks[position];
      const MemoryBreakdown& peak = explained.breakdown.positions[position].memory;
      CHECK(std::ranges::is_sorted(track.held, {}, &HeldMemory::seconds));
      CHECK(track.held.front().memory == track.held.back().memory);
      CHECK(track.held.front().memory.optimizer_state == peak.optimizer_state);
      CHECK(track.held.front().memory.logits == 0);
      CHECK(fullest_on(track) == total(peak));
    }
  }
}

TEST_CASE("a very long step is played whole, and listed in part") {
  const Explained explained(
      classic_plan(llama({.layers = 8}), job_on("h100:1x4", 50'000), {.pp = 4}));
  const StepTimeline timeline = played(explained);
  const Track& first = timeline.tracks[0];
  CHECK(4 * std::ssize(first.turns) == kMostListedTurns);
  CHECK((count(first.turns) / 2) + timeline.skipped_micro_batches == 50'000);
  CHECK(first.turns.back().turn.micro_batch == 49'999);
  CHECK(count(first.held) <= (2 * kCurvePeriods) + 4);
  CHECK(fullest_on(first) == total(explained.breakdown.positions[0].memory));
  CHECK(timeline.seconds == Approx(explained.plan.estimate.step_seconds).epsilon(1e-3));
}

TEST_CASE("a step with too many turns is refused, and playing can be stopped") {
  const Explained endless(classic_plan(llama(), job_on("h100:1x2", kMaxGlobalBatch), {.pp = 2}));
  CHECK_THROWS_WITH(played(endless), mentions("has 67108864 turns"));

  const Explained brief(classic_plan(llama(), job_on("h100:1x2", 4), {.pp = 2}));
  const std::stop_source source;
  source.request_stop();
  CHECK_THROWS_AS(play_step(brief.decisions, brief.breakdown.ledger, source.get_token()),
                  Cancelled);
}

}  // namespace
}  // namespace shardplan
