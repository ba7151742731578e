#include "planner/verify/verify.h"

#include "device_matrix/shards.h"
#include "planner/search/search.h"
#include "planner/verify/shrink/plan_walk.h"
#include "planner/verify/shrink/shrink.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

// Fails unless the plan was simulated, and found right.
Verification proven(const Plan& plan) {
  const Verification verification = verify(plan, 1);
  CAPTURE(to_text(plan.device_matrix), verification.notes);
  CAPTURE(verification.faults);
  CHECK(verification.faults.empty());
  CHECK(verification.simulation.has_value());
  return verification;
}

Plan shrunk(const Plan& plan) {
  std::optional<Plan> small = with_smaller_sizes(with_fewer_repeats(plan), true);
  if (!small) throw std::runtime_error("it does not shrink");
  return std::move(*small);
}

const Tensor& tensor_named(const Plan& plan, const std::string& name) {
  return plan.graph.tensors[parameter_named(plan, name).tensor];
}

// Strided convolutions, pooling and a residual stage, on ImageNet's sizes.
Graph image_model() {
  GraphBuilder builder("images");
  const auto conv = [&](const std::string& name, TensorId x, int64_t channels, int64_t kernel,
                        int64_t stride) {
    const Shape weight = {channels, builder.tensor(x).shape[1], kernel, kernel};
    const TensorId y = builder.apply(name, "conv", {x, builder.parameter(name + ".weight", weight)},
                                     {{"stride", stride}, {"padding", kernel / 2}});
    return builder.apply(name + ".act", "gelu", {builder.apply(name + ".norm", "batch_norm", {y})});
  };
  TensorId x = conv("stem", builder.input("images", {16, 3, 224, 224}, DType::kFloat32), 64, 7, 2);
  x = builder.apply("pool", "max_pool", {x},
                    {{"kernel", int64_t{3}}, {"stride", int64_t{2}}, {"padding", int64_t{1}}});
  for (const std::string name : {"a", "b", "c", "d"}) {
    const TensorId y = conv(name + ".2", conv(name + ".1", x, 64, 3, 1), 64, 3, 1);
    x = builder.apply(name + ".sum", "add", {x, y});
  }
  x = builder.reshape("flat", builder.apply("average", "global_avg_pool", {x}), {16, 64});
  x = builder.apply("head", "linear", {x, builder.parameter("head.weight", {1000, 64})});
  const TensorId loss =
      builder.apply("loss", "cross_entropy", {x, builder.input("labels", {16}, DType::kInt64)});
  return std::move(builder).finish({loss});
}

TEST_CASE("a small plan is simulated as it is") {
  const Plan plan =
      classic_plan(llama({2, 16, 4, 2, 21, 6}), job_on("cpu:1x6", 6), {.tp = 2, .zero = 3});
  CHECK(proven(plan).notes == std::vector<std::string>{"simulated at full size"});
}

TEST_CASE("full-size plans are proven in a small version, and the answer says which") {
  const Graph graph = example_model("llama-3-8b.json", 8192);
  const Verification searched = proven(find_plan(graph, job_on("a100-40gb:8x8", 128), {}));
  CHECK_THAT(searched.notes.at(0), mentions("4 of 34 blocks"));
  const Pins wide = {.tp = 16, .shard_degree = 8, .zero = 3, .sequence_parallel = true};
  CHECK_THAT(
      proven(classic_plan(graph, job_on("h100:2048x8", 4096), wide)).notes.at(0),
      mentions("pp=1,replica=2,shard=2,kv=2,group=2 for pp=1,replica=128,shard=8,kv=8,group=2"));
}

TEST_CASE("sampled full-size plans are proven") {
  const uint64_t seed = GENERATE(range(0, 6));
  proven(sample_plan(example_model("gpt2.json", 1000), job_on("h100:3x4", 50), {}, seed));
  proven(sample_plan(example_model("llama-3-8b.json", 4096), job_on("h100:6x8", 96), {}, seed));
  proven(sample_plan(image_model(), job_on("h100:1x6", 16), {}, seed));
}

TEST_CASE("shrinking keeps what is uneven uneven, and a fused weight fused") {
  const Plan small =
      shrunk(classic_plan(example_model("gpt2.json", 1024), job_on("h100:3x4", 24), {.tp = 4}));
  CHECK(to_text(small.device_matrix) == "pp=1,dp=3,tp=2");
  CHECK(tensor_named(small, "transformer.wte.weight").shape[0] % 2 == 1);
  CHECK(tensor_named(small, "transformer.h.0.attn.c_attn.weight").shape[1] < 100);
  CHECK(stored_layout(small, "transformer.h.11.attn.c_attn.weight") == "_,3.tp");
}

TEST_CASE("unequal pieces shrink with their total") {
  const int64_t prefix = GENERATE(1, 512);
  GraphBuilder builder("pieces");
  TensorId x = builder.apply("joined", "concat",
                             {builder.input("prefix", {8, prefix, 4096}, DType::kFloat32),
                              builder.input("text", {8, 4096, 4096}, DType::kFloat32)},
                             {{"dim", int64_t{1}}});
  x = builder.apply("mixed", "linear", {x, builder.parameter("w", {4096, 4096})});
  const std::vector<TensorId> pieces =
      builder.add("split", "split", {x}, {"narrow", "wide"},
                  {{"dim", int64_t{2}}, {"lengths", Shape{1024, 3072}}});
  const Graph graph = std::move(builder).finish(pieces);
  const Plan plan = classic_plan(graph, job_on("h100:1x8", 8), {.tp = 2});
  proven(plan);
  CHECK(product(tensor_named(shrunk(plan), "w").shape) <= 64);
}

TEST_CASE("slices and a top-k shrink, with enough left to take") {
  GraphBuilder builder("selections");
  TensorId x = builder.input("x", {12, 2048, 768}, DType::kFloat32);
  x = builder.apply("wide", "linear", {x, builder.parameter("w", {1000, 768})});
  x = builder.apply("tail", "slice", {x}, {{"dim", int64_t{1}}, {"start", int64_t{327}}});
  x = builder.apply("thinned", "slice", {x},
                    {{"dim", int64_t{1}}, {"start", int64_t{9}}, {"step", int64_t{2}}});
  x = builder.add("top", "top_k", {x}, {"top", "places"}, {{"k", int64_t{500}}}).front();
  const TensorId loss = builder.apply("loss", "mean", {builder.apply("act", "tanh", {x})});
  const Graph graph = std::move(builder).finish({loss});
  const Plan plan = sample_plan(graph, job_on("h100:3x8", 12), {}, GENERATE(range(0, 12)));
  proven(plan);
  CHECK(product(tensor_named(shrunk(plan), "w").shape) <= 200);
}

TEST_CASE("shrinking does not hide a fault") {
  const Pins pins = {.tp = 4, .zero = 3, .sequence_parallel = true};
  const Plan plan = classic_plan(llama({.layers = 8}), job_on("h100:4x8", 64), pins);
  REQUIRE(simulate(shrunk(plan), 1).faults.empty());
  const StepKind kind =
      GENERATE(StepKind::kAllGather, StepKind::kReduceScatter, StepKind::kAllReduce);
  Plan damaged = plan;
  visit_steps(damaged, [&](TensorId /*tensor*/, Step& step) {
    if (step.kind == kind) step.kind = StepKind::kSlice;
  });
  CHECK_FALSE(simulate(shrunk(damaged), 1).faults.empty());
  CHECK_FALSE(verify(damaged, 1).faults.empty());
}

}  // namespace
}  // namespace shardplan
