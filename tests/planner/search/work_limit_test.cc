#include <algorithm>

#include "base/errors.h"
#include "planner/search/meshes.h"
#include "planner/search/search.h"
#include "planner/search/setting_search.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

bool was_cut_short(const Plan& plan) {
  return std::ranges::any_of(plan.warnings, [](const std::string& warning) {
    return warning.find("units of search work") != std::string::npos;
  });
}

TEST_CASE("a search that runs out of work says so, and still gives one plan that fits") {
  const Graph graph = llama();
  const Job job = job_on("h100:2x8", 64);
  const Plan best = find_plan(graph, job, {});
  CHECK_FALSE(was_cut_short(best));

  const int64_t limit = GENERATE(1, 3'000'000, 20'000'000);
  const Plan plan = find_plan(graph, job, {}, {.threads = 1, .work_limit = limit});
  CHECK(was_cut_short(plan));
  CHECK(plan.estimate.fits());
  CHECK(plan == find_plan(graph, job, {}, {.threads = 3, .work_limit = limit}));
}

TEST_CASE("less work means fewer meshes and settings looked into") {
  const auto waves_within = [](int64_t limit) {
    int waves = 0;
    find_plan(llama(), job_on("h100:2x8", 64), {},
              {.on_progress = [&](const Progress&) { ++waves; }, .work_limit = limit});
    return waves;
  };
  CHECK(waves_within(3'000'000) < waves_within(kMaxSearchWork));
}

TEST_CASE("when nothing fits within the work, the refusal names the limit and the pins") {
  Job job = job_on("h100:2x8", 64);
  job.memory_limit_bytes = 1 << 20;
  CHECK_THROWS_WITH(find_plan(llama(), job, {}, {.work_limit = 1000}),
                    mentions("limit of 1000 units of search work") && mentions("pinning dp"));
}

TEST_CASE("a graph with too much left after folding is refused") {
  Graph graph = {.tensors = {{"x", {4}, DType::kFloat32, TensorKind::kInput}}};
  for (int id = 0; id <= kMaxUnfoldedOperators; ++id) {
    const std::string name = std::to_string(id);
    graph.tensors.push_back({name, {4}});
    graph.operators.push_back({name, "scale", {id}, {id + 1}, {{"factor", 1.0 + id}}});
  }
  graph.outputs = {count(graph.operators)};
  CHECK_THROWS_WITH(find_plan(graph, job_on("h100:1x4", 0), {}), mentions("the limit is 150000"));
}

TEST_CASE("every way to a plan ends once it is cancelled, and so does each step of it") {
  std::stop_source source;  // NOLINT(misc-const-correctness): const only in libstdc++
  const std::stop_token stop = source.get_token();
  const Graph graph = llama();
  const Job job = job_on("h100:1x4", 8);
  const Subject subject = subject_of(graph, job, {}, stop);
  const Setting setting = setting_for(subject, {.dp = 4}, 4, 1);
  Effort effort(stop);
  SettingSearch search(subject, setting, effort);
  source.request_stop();

  CHECK_THROWS_AS(classic_plan(graph, job, {}, stop), Cancelled);
  CHECK_THROWS_AS(sample_plan(graph, job, {}, 1, stop), Cancelled);
  CHECK_THROWS_AS(fold(graph, {}, stop), Cancelled);
  CHECK_THROWS_AS(model_of(subject.model.folded, {}, stop), Cancelled);
  CHECK_THROWS_AS(SettingSearch(subject, setting, effort), Cancelled);
  CHECK_THROWS_AS(search.classic(false, 0, Recompute::kNone), Cancelled);
}

}  // namespace
}  // namespace shardplan
