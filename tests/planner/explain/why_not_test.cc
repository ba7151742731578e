#include "planner/explain/why_not.h"

#include "base/errors.h"
#include "planner/explain/hidden_batch.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

Graph questioned_llama() {
  return llama(
      {.layers = 4, .hidden = 512, .heads = 8, .kv_heads = 2, .vocabulary = 1001, .sequence = 128});
}

WhyNot asked_of(const Pins& own, const Pins& asked, const Job& job = job_on("h100:1x8", 8)) {
  return why_not(questioned_llama(), job, own, asked);
}

TEST_CASE("from a plan alone, other pins give what they give on the original graph") {
  Job job = job_on("h100:1x4", 12);
  job.precision = DType::kFloat16;
  job.attention = AttentionKernel::kPlain;
  const Pins asked = {.dp = 2, .pp = 1, .zero = 3};
  for (const Graph& graph : {questioned_llama(), example_model("gpt2.json", 32),
                             example_model("mixtral-8x7b.json", 32), mlp({6, 10, 32}, 48)}) {
    job.memory_limit_bytes = int64_t{1} << 40;
    const Plan wanted = find_plan(graph, job, asked);
    // The second has one sample in a micro-batch.
    for (const Pins& own : {Pins{.micro_batch = 3}, Pins{.tp = 4}}) {
      CAPTURE(graph.name, own.tp.has_value());
      const Plan plan = classic_plan(graph, job, own);
      const Graph again = graph_to_plan_again(plan, hidden_batch_dims(plan, graph));
      CHECK(why_not(again, plan.job, {}, asked).plan == wanted);
    }
  }
}

TEST_CASE("a hidden batch that is missing or misplaced is refused") {
  const Graph graph = mlp({6, 10, 32}, 48);
  const Plan plan = classic_plan(graph, job_on("h100:1x4", 12), {.tp = 4});
  CHECK_THROWS_WITH(graph_to_plan_again(plan, {}), mentions("make the plan again"));
  for (TensorId id = 0; id < count(graph.tensors); ++id) {
    std::vector<int> dims = hidden_batch_dims(plan, graph);
    ++dims[id];
    CHECK_THROWS_WITH(graph_to_plan_again(plan, dims), mentions("batch_dims"));
  }
}

TEST_CASE("asked pins replace the plan's own of the same name, and the others stay") {
  const WhyNot answer = asked_of({.tp = 2, .pp = 1, .zero = 1}, {.zero = 3});
  CHECK(answer.plan ==
        find_plan(questioned_llama(), job_on("h100:1x8", 8), {.tp = 2, .pp = 1, .zero = 3}));
  CHECK(!answer.lifted.tp);
}

TEST_CASE("the plan's degrees give way where they must, and only then its other pins") {
  const WhyNot wider = asked_of({.dp = 4, .tp = 2, .zero = 3, .target = Target::kTorch}, {.tp = 4});
  CHECK(wider.plan.has_value());
  CHECK(wider.lifted.dp == 4);
  CHECK(wider.pins.zero == 3);

  const WhyNot unsharded = asked_of({.zero = 3, .target = Target::kTorch}, {.shard_degree = 1});
  CHECK(unsharded.plan.has_value());
  CHECK(unsharded.lifted.zero == 3);
  CHECK(unsharded.pins.target == Target::kTorch);
}

TEST_CASE("another target brings its runtime") {
  const WhyNot answer = asked_of({}, {.target = Target::kMegatron});
  CHECK(answer.plan.value_or(Plan()).job.runtime == Runtime::kMegatron);
}

TEST_CASE("pins that cannot work are answered with the search's refusal") {
  CHECK_THAT(asked_of({}, {.tp = 3}).refusal, mentions("3 does not divide the cluster's 8"));
  CHECK_THAT(asked_of({}, {.ep = 2}).refusal, mentions("has no experts"));
  CHECK_THAT(asked_of({.target = Target::kJax}, {.pp = 2}).refusal, mentions("jax takes no plan"));
  Job tight = job_on("h100:1x8", 8);
  tight.memory_limit_bytes = 100 << 20;
  const WhyNot answer = asked_of({}, {.dp = 8, .zero = 0}, tight);
  CHECK(!answer.plan);
  CHECK_THAT(answer.refusal, mentions("over the limit of 100.0 MiB"));
}

TEST_CASE("pins that no plan could have are bad input") {
  CHECK_THROWS_WITH(asked_of({}, {.tp = 0}), mentions("tp: 0 is outside"));
  CHECK_THROWS_WITH(asked_of({}, {.zero = 4}), mentions("zero: 4 is outside"));
  CHECK_THROWS_WITH(asked_of({}, {.layouts = {{"*.up_prj", "_,_,tp"}}}), mentions("matches no"));
  CHECK_THROWS_WITH(asked_of({}, {.layouts = {{"*.up_proj", "_,_,pt"}}}), mentions("\"pt\""));
}

}  // namespace
}  // namespace shardplan
