#include "planner/explain/runners_up.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

Job job_with_little_memory() {
  Job job = job_on("h100:2x4", 16);
  job.memory_limit_bytes = int64_t{2} << 30;
  return job;
}

std::vector<Estimate> estimates_of(const std::vector<RunnerUp>& all) {
  std::vector<Estimate> estimates;
  estimates.reserve(all.size());
  for (const RunnerUp& one : all) estimates.push_back(one.estimate);
  return estimates;
}

TEST_CASE("each runner-up is what planning or estimating with its pins gives") {
  const Graph graph = llama();
  Job job = job_with_little_memory();
  const std::optional<Target> target =
      GENERATE(std::optional<Target>(), std::optional(Target::kMegatron));
  if (target) job.runtime = Runtime::kMegatron;
  const Plan plan = find_plan(graph, job, {.target = target});
  const std::vector<RunnerUp> all = runners_up(graph, plan, target);
  std::set<std::pair<int64_t, int64_t>> meshes;
  for (const RunnerUp& one : all) {
    const Plan again =
        one.classic ? classic_plan(graph, job, one.pins) : find_plan(graph, job, one.pins);
    CHECK(again.estimate == one.estimate);
    CHECK(again.degrees == one.degrees);
    CHECK(again.classic == one.classic);
    CHECK(one.pins.target == target);
    CHECK(one.estimate != plan.estimate);
    meshes.emplace(one.degrees.tp, one.degrees.pp);
  }
  const std::vector<Estimate> estimates = estimates_of(all);
  CHECK(count(all) >= 8);
  CHECK(count(meshes) >= 5);
  CHECK(std::ranges::is_sorted(estimates, {}, &Estimate::step_seconds));
  CHECK(std::ranges::any_of(estimates, &Estimate::fits));
  CHECK(!std::ranges::all_of(estimates, &Estimate::fits));
}

TEST_CASE("the runners-up of a badly pinned plan include the best one") {
  const Job job = job_on("h100:2x4", 16);
  const Plan best = find_plan(llama(), job, {});
  const Plan pinned = classic_plan(llama(), job, {.tp = 8});
  CHECK(runners_up(llama(), pinned, std::nullopt).at(0).estimate == best.estimate);
}

TEST_CASE("runners-up are the same on any number of threads, and end on a stop") {
  const Plan plan = classic_plan(llama(), job_with_little_memory(), {.tp = 2, .zero = 3});
  CHECK(estimates_of(runners_up(llama(), plan, std::nullopt, {.threads = 1})) ==
        estimates_of(runners_up(llama(), plan, std::nullopt, {.threads = 5})));
  const std::stop_source stopped;
  stopped.request_stop();
  CHECK_THROWS_AS(runners_up(llama(), plan, std::nullopt, {.stop = stopped.get_token()}),
                  Cancelled);
}

}  // namespace
}  // namespace shardplan
