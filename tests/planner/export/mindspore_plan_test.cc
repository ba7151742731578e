#include <map>

#include "base/errors.h"
#include "planner/export/export.h"
#include "planner/export/mindspore/primitives.h"
#include "planner/export/mindspore/runs.h"
#include "planner/search/search.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

Plan mlp_on_eight(const Pins& pins, int64_t inner = 64) {
  return classic_plan(mlp({8, 4, 32}, inner), job_on("h100:1x8", 8), pins);
}

StrategyFile mindspore_file(const Plan& plan, std::optional<int> stage = {}) {
  return export_plan(plan, Target::kMindSpore, {"strategy.ckpt", stage})
      .strategy_file.value_or(StrategyFile());
}

Graph llama_for_mindspore() {
  return llama({.hidden = 64, .heads = 8, .kv_heads = 2, .vocabulary = 256, .sequence = 16});
}

TEST_CASE("a strategy file has the counts, the maps and the optimizer's groups") {
  const StrategyFile file = mindspore_file(mlp_on_eight({.tp = 2, .zero = 1}));
  CHECK(file.nodes == std::vector<NodeStrategy>{{"MatMul_w1", 0, {{4, 1}, {2, 1}}},
                                                {"MatMul_w2", 0, {{4, 2}, {1, 2}}}});
  CHECK(file.parameters ==
        std::vector<ParameterSlicing>{{"w1", {4, 2}, {{0}, {-1}}, Shape{64, 32}, {}, 0, 4, 2},
                                      {"w2", {4, 2}, {{-1}, {0}}, Shape{32, 64}, {}, 0, 4, 2}});
  std::vector<std::string> warnings;
  CHECK(parse_strategy_json(strategy_json(file), warnings) == file);
  CHECK(warnings.empty());
}

TEST_CASE("the optimizer shards a slice among consecutive holders") {
  // On [2, 2, 2], split over the middle axis: the holders are 0, 1, 4 and 5.
  const DimRuns middle = {{{2, 2}}};
  CHECK(optimizer_sharded(middle, 8, 2) == DimRuns{{{1, 4}}});
  CHECK(optimizer_sharded(middle, 8, 4) == DimRuns{{{2, 2}, {4, 2}, {1, 2}}});
  CHECK(!optimizer_sharded(middle, 8, 3));
  CHECK(!optimizer_sharded(middle, 8, 8));
  CHECK(slicing_of(middle, 8, 4).shard_step == 1);
}

TEST_CASE("a dimension over axes that are not neighbours needs the protobuf") {
  const DimRuns reversed = {{{1, 2}, {4, 2}}};
  const ParameterSlicing slicing = slicing_of(reversed, 8, 1);
  CHECK(slicing.device_matrix == std::vector<int64_t>{2, 2, 2});
  CHECK(slicing.tensor_map == IntegerLists{{0, 2}});
  CHECK(runs_of(slicing) == reversed);
  CHECK_THROWS_WITH(strategy_json({.parameters = {slicing}}), mentions("only the protobuf"));
}

TEST_CASE("a pipeline has a strategy file for each stage, or one with numbered names") {
  const Plan plan = classic_plan(llama_for_mindspore(), job_on("h100:1x8", 16), {.pp = 2});
  const StrategyFile first = mindspore_file(plan, 0);
  const StrategyFile second = mindspore_file(plan, 1);
  const StrategyFile whole = mindspore_file(plan);
  CHECK(second.nodes.front().stage == 1);
  CHECK(second.parameters.back().name == "lm_head.weight");
  CHECK(second.parameters.back().device_matrix == std::vector<int64_t>{4});
  CHECK(whole.parameters.back().name == "1-lm_head.weight");
  CHECK(whole.parameters.size() == first.parameters.size() + second.parameters.size());
  CHECK_THROWS_AS(mindspore_file(plan, 2), BadInput);
  CHECK_THROWS_AS(export_plan(plan, Target::kMindSpore, {"plan.py", 0}), BadInput);
}

TEST_CASE("an operator gets Layouts where MindSpore would place its counts elsewhere") {
  // Keys are split over dp.kv, and repeated along the last axis as MindSpore repeats them.
  const Plan plan = classic_plan(llama_for_mindspore(), job_on("h100:1x8", 16), {.tp = 4});
  std::map<std::string, bool> suffices;
  for (const ShardedPrimitive& sharded : sharded_primitives(plan)) {
    if (!sharded.first_parameter) continue;
    suffices[plan.graph.tensors[*sharded.first_parameter].name] = sharded.counts_suffice;
  }
  CHECK(suffices.at("model.layers.0.self_attn.k_proj.weight"));
  CHECK(suffices.at("model.layers.0.self_attn.o_proj.weight"));

  // Its MatMul has the batch on the outer axis.
  const Pins swapped = {.dp = 4,
                        .zero = 0,
                        .layouts = {{"w1", "tp,_"}},
                        .tp_outermost = true,
                        .target = Target::kMindSpore};
  const Plan outer = find_plan(mlp({8, 4, 32}, 64), job_on("h100:1x8", 8), swapped);
  CHECK(!sharded_primitives(outer).front().counts_suffice);
  CHECK(mindspore_file(outer).parameters.at(0).tensor_map == IntegerLists{{1}, {-1}});
}

TEST_CASE("the module has the settings and each operator") {
  const std::string text =
      export_plan(mlp_on_eight({.tp = 2, .zero = 3}), Target::kMindSpore, {"plan.py"}).content;
  CHECK_THAT(text, mentions(R"(AXES = {"dp": 4, "tp": 2})"));
  CHECK_THAT(text, mentions(R"(OPTIMIZER_LEVEL = "level3")"));
  CHECK_THAT(text, mentions(R"("w2": {"layout": ("None", "tp"), "shard_size": 4)"));
  CHECK_THAT(text, mentions(R"("primitive": "GeLU", "stage": 0, "strategy": ((4, 1, 2),))"));
}

TEST_CASE("what MindSpore cannot express is named") {
  const auto refusal = [](const Plan& plan) -> std::string {
    try {
      mindspore_file(plan);
    } catch (const NoSolution& error) {
      return error.what();
    }
    return "exported";
  };
  const Graph small = mlp({12, 4, 32}, 64);
  const Job job = job_on("h100:1x8", 16);
  CHECK_THAT(refusal(classic_plan(small, job_on("h100:1x6", 12), {})), mentions("6 devices"));
  CHECK_THAT(refusal(classic_plan(small, job_on("h100:1x8", 12), {})), mentions("batch of 12"));
  CHECK_THAT(refusal(classic_plan(mlp({8, 4, 30}, 62), job, {.zero = 1})),
             mentions("does not evenly divide"));
  CHECK_THAT(refusal(mlp_on_eight({.zero = 1}, 60)),
             mentions(R"("w1" is read as _,_ and updated as _,dp)"));
  CHECK_THAT(refusal(classic_plan(example_model("gpt2.json", 16), job, {.tp = 2})),
             mentions("dimension"));
  CHECK_THAT(refusal(classic_plan(llama_for_mindspore(), job, {.tp = 2, .zero = 1})),
             mentions("norm.weight\" is read as _ and updated as dp"));
  CHECK_THAT(refusal(mlp_on_eight({.zero = 1, .layouts = {{"w2", "dp,_"}}})),
             mentions("a network has one level"));
  CHECK_THAT(refusal(classic_plan(example_model("mixtral-8x7b.json", 16), job, {.ep = 8})),
             mentions("experts"));
}

TEST_CASE("MindSpore exchanges halos for a convolution, but not for a pool") {
  const std::string kind = GENERATE("conv", "max_pool");
  GraphBuilder builder("image");
  const TensorId x = builder.input("x", {2, 4, 64, 64}, DType::kFloat32);
  const TensorId w = builder.parameter("w", {4, 4, 3, 3});
  TensorId y = builder.apply("first", "conv", {x, w}, {{"padding", int64_t{1}}});
  if (kind == "max_pool") {
    y = builder.apply("pool", kind, {y},
                      {{"kernel", int64_t{3}}, {"stride", int64_t{1}}, {"padding", int64_t{1}}});
  }
  const TensorId loss = builder.apply("loss", "mean", {y});
  Graph graph = std::move(builder).finish({loss});
  graph.tensors[x].sequence_dim = 2;
  const Plan plan = classic_plan(graph, job_on("h100:1x4", 2), {.cp = 2});
  if (kind == "conv") {
    CHECK(mindspore_file(plan).nodes.at(0).counts == IntegerLists{{2, 1, 2, 1}, {1, 1, 1, 1}});
  } else {
    CHECK_THROWS_WITH(mindspore_file(plan), mentions("\"pool\" is split along dimension 2"));
  }
}

}  // namespace
}  // namespace shardplan
