#include <algorithm>

#include "base/errors.h"
#include "device_matrix/shards.h"
#include "planner/search/search.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

std::vector<int> recomputed_by_stage(const Plan& plan) {
  std::vector<int> counts;
  counts.reserve(plan.stages.size());
  for (const Stage& stage : plan.stages) {
    counts.push_back(
        static_cast<int>(std::ranges::count(stage.blocks, Recompute::kFull, &Block::recompute)));
  }
  return counts;
}

bool has_only_plain_even_cuts(const Plan& plan) {
  const auto is_plain = [&](TensorId tensor, const Layout& layout) {
    return std::ranges::equal(
        plan.graph.tensors[tensor].shape, layout.dims, [](int64_t length, const Cuts& cuts) {
          return length % parts_of(cuts) == 0 && std::ranges::none_of(cuts, &Cut::is_local);
        });
  };
  bool all = true;
  for (const Stage& stage : plan.stages) {
    for (const StoredParameter& one : stage.parameters) all &= is_plain(one.tensor, one.optimizer);
    for (const Block& block : stage.blocks) {
      for (const Use& use : block.uses) all &= is_plain(use.tensor, use.layout);
    }
  }
  return all;
}

TEST_CASE("a target without local or uneven cuts gets none, where the free search takes them") {
  const Graph graph = example_model("gpt2.json", 128);  // fused QKV, and an odd vocabulary
  const Job job = job_on("h100:1x4", 8);
  CHECK_FALSE(has_only_plain_even_cuts(find_plan(graph, job, {.tp = 2, .zero = 3})));
  const Target target = GENERATE(Target::kJax, Target::kMindSpore);
  CHECK(has_only_plain_even_cuts(find_plan(graph, job, {.tp = 2, .zero = 3, .target = target})));
  for (uint64_t seed = 0; seed < 8; ++seed) {
    CHECK(has_only_plain_even_cuts(sample_plan(graph, job, {.target = target}, seed)));
  }
}

TEST_CASE("a target without short micro-batches gets a dp that divides the batch") {
  const Plan plan = find_plan(llama(), job_on("h100:1x8", 60), {.target = Target::kMegatron});
  CHECK(plan.degrees.dp * plan.degrees.micro_batch * plan.micro_batches == 60);
}

TEST_CASE("under pressure Megatron recomputes its first layers, and torchtitan all or none") {
  const Graph graph = llama({.layers = 12, .sequence = 8192});
  Job job = job_on("h100:1x1", 1);
  const auto peak_with = [&](Recompute recompute) {
    return classic_plan(graph, job, {.recompute = recompute}).estimate.peak_memory_bytes;
  };
  job.memory_limit_bytes = (peak_with(Recompute::kNone) + peak_with(Recompute::kFull)) / 2;

  const Plan megatron = find_plan(graph, job, {.target = Target::kMegatron});
  const int leading = recomputed_by_stage(megatron)[0];
  CHECK((leading > 0 && leading < 12));
  CHECK(megatron.stages[0].blocks[leading].recompute == Recompute::kFull);  // after the embedding
  CHECK(recomputed_by_stage(find_plan(graph, job, {.target = Target::kTorchtitan}))[0] == 12);
}

TEST_CASE("an estimate for a target takes the least that the target has") {
  const Graph graph = example_model("mixtral-8x7b.json", 1024);
  const Job job = job_on("h100:2x8", 16);
  CHECK(classic_plan(graph, job, {.tp = 2, .target = Target::kMegatron}).degrees.sequence_parallel);
  CHECK(classic_plan(graph, job, {.ep = 8, .target = Target::kTorchtitan}).degrees.zero == 1);
}

TEST_CASE("pins that a target cannot keep are refused by name") {
  const auto [pins, cause] = GENERATE(table<Pins, std::string>({
      {{.pp = 2, .target = Target::kJax}, "jax takes no plan with a pipeline"},
      {{.cp = 2, .target = Target::kMindSpore}, "context parallelism"},
      {{.tp = 8, .target = Target::kMegatron}, "the 4 key-value heads"},
      {{.dp = 8, .micro_batch = 3, .target = Target::kMegatron}, "divide the global batch"},
      {{.zero = 2, .target = Target::kTorchtitan}, "has zero 1"},
      {{.recompute = Recompute::kSelective, .target = Target::kTorchtitan}, "none or full"},
      {{.layouts = {{"*.q_proj.weight", "tp,_"}}, .target = Target::kTorchtitan}, "only classic"},
      {{.dp = 8, .layouts = {{"*.q_proj.weight", "_,dp"}}, .target = Target::kMindSpore},
       "mindspore cannot store"},
  }));
  CHECK_THROWS_WITH(find_plan(llama(), job_on("h100:1x8", 32), pins), mentions(cause));
}

TEST_CASE("where no mesh suits a target, the refusal has each kind of obstacle") {
  CHECK_THROWS_WITH(find_plan(example_model("gpt2.json", 128), job_on("h100:1x7", 8),
                              {.target = Target::kTorchtitan}),
                    mentions("divide the global batch") && mentions("tied embeddings"));
}

TEST_CASE("Megatron has no ZeRO with SGD") {
  Job job = job_on("h100:1x8", 8);
  job.optimizer = Optimizer::kSgd;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    CHECK(sample_plan(llama(), job, {.dp = 8, .target = Target::kMegatron}, seed).degrees.zero ==
          0);
  }
  CHECK_THROWS_WITH(find_plan(llama(), job, {.zero = 1, .target = Target::kMegatron}),
                    mentions("only zero 0 with SGD"));
}

TEST_CASE("a model or a cluster that a target cannot take is refused at once") {
  CHECK_THROWS_WITH(
      find_plan(mlp({8, 64}, 256), job_on("h100:1x2", 8), {.target = Target::kMegatron}),
      mentions("no causal attention"));
  CHECK_THROWS_WITH(find_plan(llama(), job_on("h100:1x6", 12), {.target = Target::kMindSpore}),
                    mentions("the cluster has 6"));
}

}  // namespace
}  // namespace shardplan
