// Plans of every kind, for the tests of their explanations.
#pragma once

#include <vector>

#include "planner/explain/breakdown.h"
#include "planner/search/search.h"
#include "tests/support/models.h"

namespace shardplan {

struct Explained {
  explicit Explained(Plan given)
      : plan(std::move(given)),
        decisions(decisions_of(plan)),
        breakdown(breakdown_of(plan, decisions)) {}

  Plan plan;
  Decisions decisions;
  Breakdown breakdown;
};

inline Graph strip_convolution() {
  GraphBuilder builder("strips");
  TensorId y = builder.input("x", {4, 3, 64, 64}, DType::kFloat32);
  const Attributes padded = {{"padding", int64_t{1}}};
  y = builder.apply("first", "conv", {y, builder.parameter("w1", {8, 3, 3, 3})}, padded);
  y = builder.apply("second", "conv", {y, builder.parameter("w2", {8, 8, 3, 3})}, padded);
  const TensorId loss = builder.apply("loss", "mean", {y});
  return std::move(builder).finish({loss});
}

// Classic, searched and sampled; with pipelines, ties, experts, halos, ZeRO and recomputation.
inline std::vector<Plan> varied_plans() {
  const Graph dense = llama({.layers = 8});
  const Graph tied = example_model("gpt2.json", 128);
  const Graph experts = example_model("mixtral-8x7b.json", 256);
  const Job job = job_on("h100:2x8", 32);
  Job megatron = job;
  megatron.runtime = Runtime::kMegatron;
  Job tight = job;
  tight.memory_limit_bytes = int64_t{3} << 30;
  std::vector<Plan> plans = {
      classic_plan(dense, job_on("h100:1x1", 3), {}),
      classic_plan(dense, job, {.tp = 2, .recompute = Recompute::kFull}),
      classic_plan(dense, job, {.cp = 2, .shard_degree = 4, .zero = 3}),
      classic_plan(dense, job, {.pp = 4, .zero = 2, .recompute = Recompute::kSelective}),
      classic_plan(dense, megatron,
                   {.tp = 2, .pp = 4, .virtual_stages = 2, .zero = 1, .sequence_parallel = true}),
      classic_plan(tied, job, {.tp = 2, .pp = 2, .zero = 1}),
      classic_plan(experts, job, {.ep = 4, .pp = 2, .zero = 1, .recompute = Recompute::kFull}),
      find_plan(dense, tight, {}),
      find_plan(strip_convolution(), job_on("h100:1x4", 4),
                {.dp = 1, .pp = 1, .layouts = {{"first", "_,_,tp,_"}, {"second", "_,_,tp,_"}}})};
  for (const Graph& graph : {dense, tied, experts, mlp({6, 10, 32}, 48)}) {
    for (uint64_t seed = 0; seed < 6; ++seed) {
      plans.push_back(
          sample_plan(graph, job_on(seed % 2 == 0 ? "h100:2x6" : "h100:2x8", 48), {}, seed));
    }
  }
  return plans;
}

}  // namespace shardplan
