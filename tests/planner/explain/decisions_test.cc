#include "planner/explain/decisions.h"

#include "planner/search/search.h"
#include "planner/verify/validate.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

// Part by part, so that a failure says where.
void check_same_again(const Plan& plan) {
  const Plan again = repriced(plan, plan.job);
  CHECK(again.degrees == plan.degrees);
  CHECK(again.estimate.step_seconds == plan.estimate.step_seconds);
  CHECK(again.estimate.peak_memory_bytes == plan.estimate.peak_memory_bytes);
  CHECK(again.stages == plan.stages);
  CHECK(again == plan);
}

Graph narrow_llama() {
  return llama(
      {.layers = 6, .hidden = 256, .heads = 8, .kv_heads = 2, .vocabulary = 1001, .sequence = 64});
}

Plan four_stage_plan() {
  return classic_plan(narrow_llama(), job_on("h100:2x8", 16),
                      {.tp = 2, .pp = 2, .virtual_stages = 2, .zero = 1});
}

TEST_CASE("a sampled plan is written again, whole, from the decisions read out of it") {
  const std::vector<Graph> graphs = {narrow_llama(), mlp({6, 10, 32}, 48),
                                     example_model("gpt2.json", 64),
                                     example_model("mixtral-8x7b.json", 128)};
  for (const Graph& graph : graphs) {
    for (const char* cluster : {"h100:1x4", "h100:2x6", "h100:2x8"}) {
      for (uint64_t seed = 0; seed < 8; ++seed) {
        CAPTURE(graph.name, cluster, seed);
        const int64_t batch = seed % 2 == 0 ? 24 : 7;
        check_same_again(sample_plan(graph, job_on(cluster, batch), {}, seed));
      }
    }
  }
}

TEST_CASE("so are searched, classic and pinned plans") {
  Job job = job_on("h100:2x8", 32);
  job.memory_limit_bytes = int64_t{3} << 30;
  check_same_again(find_plan(llama(), job, {}));
  check_same_again(four_stage_plan());
  check_same_again(classic_plan(llama(), job, {.cp = 2, .shard_degree = 4, .zero = 3}));
  check_same_again(classic_plan(llama(), job, {.tp = 8, .recompute = Recompute::kSelective}));
  check_same_again(classic_plan(example_model("deepseek-v3.json", 256), job, {.ep = 8, .zero = 2}));

  const Pins one_layer = {.tp = 2, .layouts = {{"*.1.*.k_proj.weight", "_,tp"}}};
  check_same_again(find_plan(llama(), job_on("h100:1x8", 8), one_layer));
  check_same_again(
      sample_plan(llama(), job_on("h100:1x8", 8), {.layouts = {{"*.k_proj", "_,_,_"}}}, 1));

  job.runtime = Runtime::kMegatron;
  check_same_again(classic_plan(llama(), job, {.tp = 4, .zero = 1, .sequence_parallel = true}));
}

TEST_CASE("on another cluster a classic plan costs what it is estimated to there") {
  const Pins pins = {.tp = 2, .pp = 2, .zero = 1, .sequence_parallel = true};
  const Plan plan = classic_plan(llama(), job_on("h100:2x8", 32), pins);
  const Job elsewhere = job_on("a100-40gb:4x4", 32);
  const Plan moved = repriced(plan, elsewhere);
  CHECK(plan_faults(moved).empty());
  CHECK(moved.estimate == classic_plan(llama(), elsewhere, pins).estimate);
  CHECK(moved.estimate.step_seconds > plan.estimate.step_seconds);
}

TEST_CASE("the search's claims do not follow a plan to other prices") {
  const Plan plan = find_plan(narrow_llama(), job_on("h100:1x4", 8), {});
  REQUIRE((plan.baseline && plan.proof));
  const Plan moved = repriced(plan, job_on("b200:1x4", 8));
  CHECK_FALSE(moved.baseline);
  CHECK_FALSE(moved.proof);
}

TEST_CASE("a cluster of another size is refused") {
  CHECK_THROWS_WITH(repriced(four_stage_plan(), job_on("h100:1x8", 16)),
                    mentions("the plan is for 16 devices, but this cluster has 8"));
}

TEST_CASE("edits that the validator allows but that have no price are refused") {
  Plan plan = classic_plan(narrow_llama(), job_on("h100:1x4", 8), {});
  std::vector<Block>& blocks = plan.stages[0].blocks;
  SECTION("a later repeat alone recomputes") {
    blocks[3].recompute = Recompute::kFull;
    CHECK_THROWS_WITH(decisions_of(plan), mentions("recomputes more than the repeat before it"));
  }
  SECTION("the head is called a repeat of the layers") {
    blocks.back().repeat = 6;
    blocks.back().repeats = 7;
    CHECK_THROWS_WITH(decisions_of(plan), mentions("differs from the one that it repeats"));
  }
}

}  // namespace
}  // namespace shardplan
