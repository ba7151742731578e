// Classic layouts come out of the same rules and solver as any other. These hold them to
// Megatron's.
#include <map>
#include <set>

#include "planner/search/search.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

using Counts = std::map<StepKind, int>;

struct BlockCollectives {
  Counts forward;
  Counts backward;
  std::set<int64_t> bytes;
};

// On the activations of the second repeated block.
BlockCollectives collectives_per_block(const Plan& plan) {
  const Block& block = *std::ranges::find(plan.stages[0].blocks, 1, &Block::repeat);
  BlockCollectives found;
  const auto add = [&](const std::vector<Step>& steps, Counts& counts) {
    for (const Step& step : steps) {
      if (!is_collective(step.kind)) continue;
      ++counts[step.kind];
      found.bytes.insert(step.bytes);
    }
  };
  for (const Use& use : block.uses) {
    if (plan.graph.tensors[use.tensor].kind == TensorKind::kParameter) continue;
    add(use.forward, found.forward);
    add(use.backward, found.backward);
    if (use.regather) add(use.forward, found.backward);
  }
  return found;
}

TEST_CASE("tensor parallelism has Megatron's collectives in each block") {
  const auto [name, hidden] =
      GENERATE(table<std::string, int64_t>({{"gpt2.json", 768}, {"llama-3-8b.json", 4096}}));
  const Graph graph = example_model(name, 1024);
  Job job = job_on(GENERATE("h100:1x8", "a100-40gb:4x2"), 8);
  job.runtime = Runtime::kMegatron;
  Pins pins = {.dp = 2, .tp = 4, .micro_batch = 2, .zero = GENERATE(0, 3)};
  const std::set<int64_t> one_activation = {int64_t{2} * 1024 * hidden * 2};

  const BlockCollectives plain = collectives_per_block(classic_plan(graph, job, pins));
  CHECK(plain.forward == Counts{{StepKind::kAllReduce, 2}});
  CHECK(plain.backward == Counts{{StepKind::kAllReduce, 2}});
  CHECK(plain.bytes == one_activation);

  pins.sequence_parallel = true;
  const BlockCollectives sequence = collectives_per_block(classic_plan(graph, job, pins));
  CHECK(sequence.forward == Counts{{StepKind::kAllGather, 2}, {StepKind::kReduceScatter, 2}});
  CHECK(sequence.backward == Counts{{StepKind::kAllGather, 4}, {StepKind::kReduceScatter, 2}});
  CHECK(sequence.bytes == one_activation);

  job.runtime = Runtime::kTorch;  // it keeps what it gathered
  CHECK(collectives_per_block(classic_plan(graph, job, pins)).backward == sequence.forward);
}

TEST_CASE("weights are split as Megatron splits them") {
  const Plan plan = classic_plan(llama(), job_on("h100:1x4", 4), {.tp = 4});
  for (const std::string column : {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                                   "mlp.gate_proj", "mlp.up_proj"}) {
    CHECK(stored_layout(plan, "model.layers.2." + column + ".weight") == "tp,_");
  }
  CHECK(stored_layout(plan, "model.layers.2.self_attn.o_proj.weight") == "_,tp");
  CHECK(stored_layout(plan, "model.layers.2.mlp.down_proj.weight") == "_,tp");
  CHECK(stored_layout(plan, "model.layers.2.input_layernorm.weight") == "_");
  CHECK(stored_layout(plan, "model.embed_tokens.weight") == "tp,_");
  CHECK(output_layout(plan, "lm_head") == "_,_,tp");
}

TEST_CASE("a fused QKV weight is split within each of its three parts") {
  const Plan plan =
      classic_plan(example_model("gpt2.json", 1024), job_on("h100:1x2", 2), {.tp = 2});
  CHECK(stored_layout(plan, "transformer.h.3.attn.c_attn.weight") == "_,3.tp");
  CHECK(stored_layout(plan, "transformer.h.3.attn.c_attn.bias") == "3.tp");
  CHECK(stored_layout(plan, "transformer.wte.weight") == "tp,_");
}

TEST_CASE("with more ranks than key-value heads, no rank gets part of a head") {
  const Plan plan = classic_plan(llama({.kv_heads = 2}), job_on("h100:1x8", 2), {.tp = 8});
  CHECK(to_text(plan.device_matrix) == "pp=1,dp=1,kv=2,group=4");
  CHECK(stored_layout(plan, "model.layers.0.self_attn.q_proj.weight") == "kv.group,_");
  CHECK(output_layout(plan, "model.layers.0.self_attn.k_rotary") == "_,_,kv,_");
  CHECK(stored_layout(plan, "model.layers.0.mlp.down_proj.weight") == "_,kv.group");
}

TEST_CASE("hybrid sharding scatters inside the shard group and sums replicas once a step") {
  const Plan plan = classic_plan(llama(), job_on("h100:4x8", 64), {.shard_degree = 8, .zero = 3});
  std::vector<std::string> buckets;
  for (const Bucket& bucket : plan.stages[0].blocks[2].buckets) {
    CHECK(bucket.parameters.size() == 9);
    buckets.push_back(fmt::format("{} {} {}", static_cast<int>(bucket.phase),
                                  static_cast<int>(bucket.kind),
                                  to_text(plan.device_matrix, bucket.axes)));
  }
  const auto entry = [](BucketPhase phase, StepKind kind, const char* axis) {
    return fmt::format("{} {} {}", static_cast<int>(phase), static_cast<int>(kind), axis);
  };
  CHECK(buckets == std::vector{entry(BucketPhase::kGather, StepKind::kAllGather, "shard"),
                               entry(BucketPhase::kRegather, StepKind::kAllGather, "shard"),
                               entry(BucketPhase::kReduce, StepKind::kReduceScatter, "shard"),
                               entry(BucketPhase::kSync, StepKind::kAllReduce, "replica")});
}

TEST_CASE("a recomputed block under ZeRO 3 gathers all its parameters again, biases too") {
  const Plan plan = classic_plan(example_model("gpt2.json", 1024), job_on("h100:1x2", 2),
                                 {.zero = 3, .recompute = Recompute::kFull});
  const std::vector<Bucket>& buckets = plan.stages[0].blocks[2].buckets;
  REQUIRE(buckets.at(1).phase == BucketPhase::kRegather);
  CHECK(buckets[1].parameters.size() == 12);
}

TEST_CASE("seven devices make one group of seven") {
  const Plan plan = classic_plan(mlp({14, 8}, 8), job_on("cpu:1x7", 14), {.micro_batch = 2});
  REQUIRE(plan.groups.size() == 1);
  CHECK(plan.groups[0].ranks == Ranks{0, 1, 2, 3, 4, 5, 6});
  CHECK(output_layout(plan, "up") == "dp,_");
}

TEST_CASE("degrees that cannot hold are refused with the numbers") {
  const Graph graph = llama({.hidden = 1536, .heads = 12});
  const Job job = job_on("h100:1x8", 16);
  CHECK_THROWS_WITH(classic_plan(graph, job, {.dp = 2, .tp = 2}), mentions("2 x 2 is 4"));
  CHECK_THROWS_WITH(classic_plan(graph, job, {.tp = 3}), mentions("3 does not divide"));
  CHECK_THROWS_WITH(classic_plan(graph, job, {.tp = 8}), mentions("the 12 heads"));
  CHECK_THROWS_WITH(classic_plan(graph, job, {.micro_batch = 3}), mentions("the 2 samples"));
  CHECK_THROWS_WITH(classic_plan(graph, job, {.zero = 4}), mentions("zero: 4"));
  CHECK_THROWS_WITH(classic_plan(graph, job_on("h100:1x8", 4), {}), mentions("global batch of 4"));
}

}  // namespace
}  // namespace shardplan
