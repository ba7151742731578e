// Megatron's flags and torchtitan's recipe. tests/frontends/trainers gives them to the frameworks.
#include "tests/planner/export/exported.h"

namespace shardplan {
namespace {

// Too few to deal out over tp, so it splits each.
constexpr const char* kThreeExperts =
    R"("model_type": "mixtral", "num_local_experts": 3, "intermediate_size": 48000)";

std::string flags_of(const Plan& plan) { return exported_text(plan, Target::kMegatron); }
std::string recipe_of(const Plan& plan) { return exported_text(plan, Target::kTorchtitan); }

void expect_both_refuse(const Plan& plan, const std::string& part) {
  expect_part(export_refusal(plan, Target::kMegatron), part);
  expect_part(export_refusal(plan, Target::kTorchtitan), part);
}

// Edits layer 1, whose operators are named without the layer's prefix.
struct LayerEdit {
  Plan plan;

  Block& block() { return block_named(plan, "model.layers.1"); }

  Instruction& instruction(const std::string& name) {
    for (Instruction& one : block().instructions) {
      if (plan.graph.operators[one.op].name == "model.layers.1." + name) return one;
    }
    throw std::out_of_range(name);
  }

  Use& input(const std::string& name, int index) {
    return block().uses[instruction(name).inputs[index].use];
  }

  Layout layout(const std::string& text) const { return parse_layout(text, plan.device_matrix); }
};

void move_last_block_on(Plan& plan, int stage) {
  std::vector<Block>& next = plan.stages[stage + 1].blocks;
  next.insert(next.begin(), plan.stages[stage].blocks.back());
  plan.stages[stage].blocks.pop_back();
}

TEST_CASE("Megatron's flags are one line with every decision") {
  const Plan plan = small_plan({.dp = 2,
                                .tp = 2,
                                .pp = 2,
                                .virtual_stages = 2,
                                .micro_batch = 2,
                                .zero = 1,
                                .sequence_parallel = true,
                                .recompute = Recompute::kFull});
  CHECK(flags_of(plan) ==
        "--tensor-model-parallel-size 2 --sequence-parallel --pipeline-model-parallel-size 2 "
        "--pipeline-model-parallel-layout 'Et*1|t*1|t*1|t*1L' --context-parallel-size 1 "
        "--use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather "
        "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1 "
        "--micro-batch-size 2 --global-batch-size 16 --seq-length 64 --calculate-per-token-loss "
        "--bf16 --optimizer adam\n");
}

TEST_CASE("Megatron's flags follow ZeRO, experts, the context and the job") {
  expect_part(flags_of(small_plan({.dp = 4, .shard_degree = 2, .zero = 2})),
              "--num-distributed-optimizer-instances 2 --use-megatron-fsdp "
              "--data-parallel-sharding-strategy optim_grads --ckpt-format fsdp_dtensor");
  expect_part(flags_of(small_plan({.dp = 2, .zero = 3})), "optim_grads_params");
  CHECK(flags_of(small_plan({.dp = 2})).find("distributed-optimizer") == std::string::npos);
  expect_part(flags_of(small_plan({.dp = 4, .tp = 2, .ep = 2, .target = Target::kMegatron},
                                  {.model = kSmallMixtral})),
              "--expert-model-parallel-size 2 --expert-tensor-parallel-size 2 "
              "--moe-token-dispatcher-type alltoall");
  expect_part(flags_of(small_plan({.tp = 2, .cp = 2})), "--cp-comm-type all_gather");
  expect_part(flags_of(small_plan({.recompute = Recompute::kSelective})),
              "--recompute-granularity selective --recompute-modules core_attn");
  expect_part(flags_of(small_plan({}, {.job = {.optimizer = Optimizer::kSgd,
                                               .attention = AttentionKernel::kPlain,
                                               .precision = DType::kFloat32}})),
              "--calculate-per-token-loss --attention-backend unfused --optimizer sgd "
              "--sgd-momentum 0\n");
  expect_part(
      export_refusal(small_plan({.dp = 2, .zero = 1}, {.job = {.optimizer = Optimizer::kSgd}}),
                     Target::kMegatron),
      "does not take SGD");
}

TEST_CASE("Uneven stages are exported in layers, however many a block has") {
  Plan plan = small_plan({.pp = 2});
  move_last_block_on(plan, 0);
  expect_part(flags_of(plan), "'Et*1|t*3L'");
  move_last_block_on(plan, 0);
  expect_part(flags_of(plan), "'E|t*4L'");
  expect_part(recipe_of(plan), R"(["tok_embeddings"],
            [*(f"layers.{i}" for i in range(0, 4)), "norm", "lm_head"],)");

  const Plan pairs = small_plan(
      {.pp = 2},
      {.model = R"("model_type": "gemma2", "num_hidden_layers": 8, "sliding_window": 16)"});
  REQUIRE(count(pairs.stages[0].blocks) == 3);
  expect_part(flags_of(pairs), "'Et*4|t*4L'");
}

TEST_CASE("Only Megatron recomputes some layers, and only the first of every stage") {
  Plan plan = small_plan({.pp = 2});
  block_named(plan, "model.layers.0").recompute = Recompute::kFull;
  expect_part(export_refusal(plan, Target::kMegatron), "layer 2, in stage 1, fits neither");
  block_named(plan, "model.layers.2").recompute = Recompute::kFull;
  expect_part(flags_of(plan), "--recompute-method block --recompute-num-layers 1");
  expect_part(export_refusal(plan, Target::kTorchtitan), "layer 1 differs from layer 0");
  block_named(plan, "model.layers.3").recompute = Recompute::kSelective;
  expect_part(export_refusal(plan, Target::kMegatron), "layer 3, in stage 1, fits neither");
  plan.stages[1].blocks.back().recompute = Recompute::kFull;
  expect_both_refuse(plan, R"("model.norm" is recomputed, unlike its head)");
}

TEST_CASE("torchtitan's FSDP is told which ZeRO stage to be") {
  const auto fsdp = [](int replicate, int shard, const char* reshard, const char* defer) {
    return fmt::format(R"(data_parallel_replicate_degree={},
        data_parallel_shard_degree={},
        fsdp_reshard_after_forward="{}",
        fsdp_defer_gradient_reduction={},)",
                       replicate, shard, reshard, defer);
  };
  expect_part(recipe_of(small_plan({.dp = 4})), fsdp(4, 1, "never", "True"));
  expect_part(recipe_of(small_plan({.dp = 4, .zero = 1})), fsdp(1, 4, "never", "True"));
  expect_part(recipe_of(small_plan({.dp = 6, .shard_degree = 2, .zero = 3}, {.batch = 6})),
              fsdp(3, 2, "always", "False"));
}

TEST_CASE("torchtitan's schedule follows the stages and the micro-batches") {
  expect_part(recipe_of(small_plan({.pp = 2})), R"(schedule="1F1B")");
  expect_part(recipe_of(small_plan({.pp = 2, .virtual_stages = 2})), R"("Interleaved1F1B")");
  expect_part(recipe_of(small_plan({.pp = 4, .micro_batch = 8})), R"("GPipe",
        num_pp_microbatches=2,)");
}

TEST_CASE("The notes say what is left to do, and when another runtime was priced") {
  const Plan for_torch = small_plan({.tp = 2});
  const Plan for_megatron = small_plan({.tp = 2}, {.job = {.runtime = Runtime::kMegatron}});
  expect_part(export_notes(for_torch, Target::kMegatron), "4 layers of width 32");
  expect_part(export_notes(for_torch, Target::kMegatron), "CUDA_DEVICE_MAX_CONNECTIONS=1");
  expect_part(export_notes(for_torch, Target::kMegatron), "predicted for the torch runtime");
  expect_part(export_notes(for_megatron, Target::kTorchtitan), "for the megatron runtime");
  CHECK(export_notes(for_megatron, Target::kMegatron).find("runtime") == std::string::npos);
  CHECK(export_notes(for_torch, Target::kTorchtitan).find("runtime") == std::string::npos);
}

TEST_CASE("No name of the user's reaches a shell or a Python module") {
  const Plan plan = small_plan({.dp = 2, .pp = 2});
  Plan renamed = plan;
  renamed.graph.name = "$(x)\"\"\"";
  for (Tensor& tensor : renamed.graph.tensors) tensor.name += renamed.graph.name;
  for (Operator& op : renamed.graph.operators) op.name += renamed.graph.name;
  CHECK(flags_of(renamed) == flags_of(plan));
  CHECK(recipe_of(renamed) == recipe_of(plan));
}

TEST_CASE("Neither trainer takes another kind of model") {
  expect_both_refuse(classic_plan(mlp({8, 16}, 32), job_on("h100:1x1", 8), {}), "no attention");
  LayerEdit edit = {small_plan({})};
  edit.plan.graph.operators[edit.instruction("self_attn").op].attributes["causal"] = false;
  expect_both_refuse(edit.plan, R"("model.layers.1.self_attn" is not causal)");
}

TEST_CASE("Neither trainer takes sizes that do not divide") {
  expect_both_refuse(small_plan({.dp = 2, .micro_batch = 3}),
                     "no multiple of dp 2 x micro-batch 3");
  expect_both_refuse(small_plan({.dp = 3}), "global batch of 16");
  expect_both_refuse(small_plan({.tp = 4}), "splits 2 over 4 ranks");
  expect_both_refuse(small_plan({.tp = 2}, {.model = R"("intermediate_size": 49)"}),
                     "down_proj.weight\" has [32, 49]");
  expect_both_refuse(small_plan({.cp = 2}, {.sequence = 62}), "2 x cp divides, but that is 62");
  expect_both_refuse(small_plan({.tp = 2, .sequence_parallel = true}, {.sequence = 63}),
                     "does not divide 63 tokens");
  CHECK(
      export_refusal(small_plan({.tp = 2}, {.model = R"("vocab_size": 96001)"}), Target::kMegatron)
          .empty());
}

TEST_CASE("Neither trainer takes other groups of ranks") {
  expect_both_refuse(small_plan({.dp = 2, .cp = 2, .ep = 2, .zero = 1}, {.model = kSmallMixtral}),
                     "ep needs cp 1");
  Plan plan = small_plan({.dp = 2, .tp = 2});
  plan.device_matrix.devices = {0, 2, 1, 3};
  expect_both_refuse(plan, "rank 2 at position 1");
  plan.device_matrix.devices.clear();
  std::swap(plan.roles[1].name, plan.roles[2].name);
  expect_both_refuse(plan, "its rank order is pp, dp, cp, tp");
}

TEST_CASE("Neither trainer cuts inside a layer") {
  Plan plan = small_plan({.pp = 2});
  std::vector<Instruction>& last = plan.stages[0].blocks.back().instructions;
  plan.stages[1].blocks.push_back({.instructions = {last.back()}});
  last.pop_back();
  expect_both_refuse(plan, R"("model.layers.1.mlp.residual" is in stage 1)");
}

TEST_CASE("Neither trainer takes operators in other layouts") {
  LayerEdit edit = {small_plan({.dp = 2, .tp = 2, .sequence_parallel = true})};
  std::string part;
  SECTION("attention split by its queries") {
    edit.instruction("self_attn").outputs[0] = edit.layout("dp,tp,_,_");
    part = "its tp splits attention's heads";
  }
  SECTION("a whole matrix") {
    edit.input("mlp.up_proj", 1).layout = edit.layout("_,_");
    part = R"(up_proj.weight" is used in the layout _,_)";
  }
  SECTION("a row-parallel matmul first") {
    edit.input("mlp.up_proj", 0).forward[0].to = edit.layout("dp,_,tp");
    part = "its tp regroups only the sequence";
  }
  SECTION("one norm without sequence parallelism") {
    edit.instruction("input_layernorm").outputs[0] = edit.layout("dp,_,_");
    part = "on or off throughout";
  }
  SECTION("work repeated along dp") {
    edit.instruction("input_layernorm").outputs[0] = edit.layout("_,tp,_");
    part = "its dp and cp split every activation";
  }
  SECTION("a sum that is passed on") {
    edit.instruction("mlp.residual").outputs[0] = edit.layout("dp,_,_/sum=tp");
    part = "settles each sum over tp at once";
  }
  expect_both_refuse(edit.plan, part);
}

TEST_CASE("All layers use cp and ep alike") {
  LayerEdit context = {small_plan({.cp = 2, .zero = 1})};
  Layout& output = context.instruction("self_attn").outputs[0];
  output = context.layout(output.dims[2].empty() ? "_,_,cp,_" : "_,cp,_,_");
  expect_both_refuse(context.plan, "uses cp in another way");

  expect_both_refuse(small_plan({.tp = 2}, {.model = kSmallMixtral}),
                     R"(gate_up_proj" is used in the layout tp,_,_)");

  LayerEdit experts = {small_plan({.dp = 2, .ep = 2, .zero = 1}, {.model = kSmallMixtral})};
  for (Instruction& instruction : experts.block().instructions) instruction.dispatch.reset();
  expect_both_refuse(experts.plan, "it splits all experts over ep");
}

TEST_CASE("Neither trainer stores one weight otherwise than the rest") {
  LayerEdit edit = {small_plan({.dp = 2, .tp = 2, .zero = 3})};
  StoredParameter& norm = stored_parameter(edit.plan, "model.norm.weight");
  std::string part;
  SECTION("another stage") {
    norm.stored = edit.layout("_");
    part = R"(has 3 and "model.norm.weight" has 2)";
  }
  SECTION("over tp too") {
    norm.optimizer = edit.layout("dp.tp");
    part = "is used as _ and kept as dp.tp";
  }
  SECTION("kept for backward") {
    edit.input("mlp.up_proj", 1).regather = false;
    part = R"("model.layers.1.mlp.up_proj.weight" is kept)";
  }
  expect_both_refuse(edit.plan, part);
}

TEST_CASE("Megatron refuses what it alone lacks") {
  const auto refusal = [](const Pins& pins, const SmallRun& run) {
    return export_refusal(small_plan(pins, run), Target::kMegatron);
  };
  expect_part(refusal({.tp = 2}, {.model = kThreeExperts}), "needs sequence parallelism");
  expect_part(refusal({.cp = 2}, {.job = {.attention = AttentionKernel::kPlain}}),
              "needs fused attention");
}

TEST_CASE("torchtitan refuses what it alone lacks") {
  const auto refusal = [](const Pins& pins, const SmallRun& run = {}) {
    return export_refusal(small_plan(pins, run), Target::kTorchtitan);
  };
  expect_part(refusal({.dp = 2, .zero = 2}), "no ZeRO 2");
  expect_part(refusal({.dp = 2, .pp = 2, .zero = 3}), "ZeRO 3 with pp 2");
  expect_part(refusal({.cp = 2}), "ZeRO 0 with cp 2");
  expect_part(refusal({.cp = 2, .zero = 1}), "blocks of 128 tokens");
  expect_part(refusal({.dp = 4, .ep = 2}, {.model = kSmallMixtral}), "ZeRO 0 with cp 1 and ep 2");
  expect_part(refusal({.tp = 2}, {.model = kThreeExperts}), "tp 2 splits each one");
  expect_part(refusal({.pp = 2}, {.model = R"("tie_word_embeddings": true)"}), "no tied weights");
  expect_part(refusal({.recompute = Recompute::kSelective}), "no selective recomputation");
  expect_part(refusal({}, {.job = {.attention = AttentionKernel::kPlain}}), "only fused attention");
  expect_part(refusal({}, {.job = {.precision = DType::kFloat16}}), "does not train in float16");
}

}  // namespace
}  // namespace shardplan
