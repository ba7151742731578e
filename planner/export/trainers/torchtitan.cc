// torchtitan 0.4 is configured by Python functions alone. A model's configuration is built from the
// parallelism, so a recipe cannot be patched afterwards: `configure` builds the model again.
#include <algorithm>
#include <string>

#include <fmt/ranges.h>

#include "base/text.h"
#include "planner/export/inexpressible.h"
#include "planner/export/trainers/trainer_run.h"
#include "planner/export/trainers/trainers.h"

namespace shardplan {
namespace {

constexpr int64_t kFlexBlock = 128;  // queries

constexpr std::string_view kTitanModule =
    R"("""A shardplan plan for torchtitan 0.4, on {devices} ranks."""

from dataclasses import replace

from torchtitan.config.parallelism import ParallelismConfig
{imports}

def configure(recipe, build_model):
    """A copy of the Trainer.Config `recipe` that runs the plan.

    `build_model` is a model's build_model_config, with the flavor bound.
    """
    parallelism = ParallelismConfig(
        {parallelism},
    )
    model = build_model(parallelism=parallelism, seq_len={sequence}{backend})
    if (len(model.layers), model.dim) != ({layers}, {width}):
        raise ValueError(
            "the plan is for {layers} layers of width {width}, "
            f"not {{len(model.layers)}} of {{model.dim}}"
        )
{transform}    training = replace(
        recipe.training,
        {training},
    )
    return replace(
        recipe,
        model=model,
        parallelism=parallelism,
        training=training,
        activation_remat={remat},
    )
)";

constexpr std::string_view kTitanContextImports =
    R"(from torchtitan.config.transform import ContextParallelTransform, transform_model_config_
from torchtitan.models.common import attention
from torchtitan.models.common.attention import cp_attention, cp_mla
)";

constexpr std::string_view kTitanContextTransform = R"(    kernels = {{
        attention.FlexInnerAttention: cp_attention.{0}FlexInnerAttention,
        attention.SlidingWindowFlexInnerAttention: cp_attention.{0}SlidingWindowFlexInnerAttention,
        attention.MLAAttention: cp_mla.{1},
    }}
    model = transform_model_config_(model, [ContextParallelTransform(inner_attention_map=kernels)])
)";

void check_titan_zero(const TrainerRun& run) {
  if (run.zero == 2) {
    cannot_express("it has no ZeRO 2: its FSDP splits gradients only together with the weights");
  }
  if (run.zero == 3 && run.pp > 1) {
    cannot_express(
        "its pipeline keeps weights and gradients whole during a step, which is ZeRO 1; the plan "
        "has ZeRO 3 with pp {}",
        run.pp);
  }
  if (run.zero == 0 && run.cp * run.ep > 1) {
    cannot_express("it always shards over cp and ep, but the plan has ZeRO 0 with cp {} and ep {}",
                   run.cp, run.ep);
  }
}

void check_titan_model(const Plan& plan, const TrainerRun& run) {
  if (run.has_experts && run.tp > 1) {
    cannot_express("it gives its tp ranks different experts, but the plan's tp {} splits each one",
                   run.tp);
  }
  for (const Tensor& tensor : plan.graph.tensors) {
    if (run.pp == 1 || tensor.aliases.empty()) continue;
    cannot_express("its pipeline has no tied weights, but {} is also {}", in_quotes(tensor.name),
                   in_quotes(tensor.aliases.front()));
  }
  if (plan.job.attention == AttentionKernel::kPlain) {
    cannot_express("it has only fused attention, but the plan's is plain");
  }
  const int64_t tokens = run.micro_batch * run.sequence;
  if (run.context == ContextExchange::kGather && tokens % (run.cp * kFlexBlock) != 0) {
    cannot_express("its cp deals out blocks of {} tokens, but cp {} shares a micro-batch of {}",
                   kFlexBlock, run.cp, tokens);
  }
  if (run.precision != DType::kBFloat16 && run.precision != DType::kFloat32) {
    cannot_express("it does not train in {}", dtype_name(run.precision));
  }
  if (const std::optional<int> layer = first_unlike_layer(run.layers)) {
    cannot_express("it recomputes all layers alike, but layer {} differs from layer 0", *layer);
  }
  if (run.layers.recompute.front() == Recompute::kSelective) {
    cannot_express("it has no selective recomputation that runs attention again and nothing else");
  }
}

std::string titan_stages(const PlannedLayers& layers) {
  std::string text = "[\n";
  int begin = 0;
  for (int stage = 0; stage < count(layers.in_stage); ++stage) {
    const int end = begin + layers.in_stage[stage];
    std::vector<std::string> modules;
    if (stage == 0) modules.emplace_back(R"("tok_embeddings")");
    if (end > begin) {
      modules.push_back(fmt::format(R"(*(f"layers.{{i}}" for i in range({}, {})))", begin, end));
    }
    if (stage + 1 == count(layers.in_stage)) modules.emplace_back(R"("norm", "lm_head")");
    text += fmt::format("            [{}],\n", fmt::join(modules, ", "));
    begin = end;
  }
  return text + "        ]";
}

// With fewer micro-batches than stages, 1F1B is GPipe, and PyTorch takes only that name.
std::string_view titan_schedule(const Plan& plan, const TrainerRun& run) {
  if (count(plan.stages) > run.pp) return "Interleaved1F1B";
  return plan.micro_batches < run.pp ? "GPipe" : "1F1B";
}

std::vector<std::string> titan_parallelism(const Plan& plan, const TrainerRun& run) {
  const auto python = [](bool value) { return value ? "True" : "False"; };
  // Weights gathered once a step, and gradients reduced once, are ZeRO 1.
  std::vector<std::string> fields = {
      fmt::format("data_parallel_replicate_degree={}", run.replicas),
      fmt::format("data_parallel_shard_degree={}", run.dp / run.replicas),
      fmt::format(R"(fsdp_reshard_after_forward="{}")", run.zero == 3 ? "always" : "never"),
      fmt::format("fsdp_defer_gradient_reduction={}", python(run.zero < 3)),
      fmt::format("tensor_parallel_degree={}", run.tp),
      fmt::format("enable_sequence_parallel={}", python(run.sequence_parallel)),
      fmt::format("context_parallel_degree={}", run.cp),
      fmt::format("expert_parallel_degree={}", run.ep),
      fmt::format("pipeline_parallel_degree={}", run.pp)};
  if (run.context == ContextExchange::kGather) {
    fields.emplace_back("context_parallel_load_balancer=HeadTailCPLoadBalancer.Config()");
  }
  if (run.pp == 1) return fields;
  fields.push_back(fmt::format(R"(pipeline_parallel_schedule="{}")", titan_schedule(plan, run)));
  fields.push_back(fmt::format("num_pp_microbatches={}", plan.micro_batches));
  fields.push_back("pipeline_parallel_module_fqns_per_model_part=" + titan_stages(run.layers));
  return fields;
}

std::vector<std::string> titan_training(const Plan& plan, const TrainerRun& run) {
  std::vector<std::string> fields = {
      fmt::format("max_context_length={}", run.sequence),
      fmt::format("num_tokens_per_microbatch_per_dp_rank={} * {}", run.micro_batch, run.sequence),
      fmt::format("num_tokens_per_train_step={} * {}", plan.job.global_batch, run.sequence),
      R"(dtype="float32")",
      fmt::format(R"(mixed_precision_param="{}")", dtype_name(run.precision)),
      R"(mixed_precision_reduce="float32")"};
  // Dispatch that drops no token waits for the host.
  if (run.ep > 1) fields.emplace_back("disable_cuda_graphs=True");
  return fields;
}

std::string titan_imports(const TrainerRun& run, bool recomputes) {
  std::string text(run.cp > 1 ? kTitanContextImports : "");
  if (run.context == ContextExchange::kGather) {
    text += "from torchtitan.distributed.context_parallel import HeadTailCPLoadBalancer\n";
  }
  if (recomputes) {
    text += "from torchtitan.distributed.activation_remat import FullActivationRematConfig\n";
  }
  return text;
}

std::string titan_transform(ContextExchange context) {
  if (context == ContextExchange::kNone) return "";
  const bool gathers = context == ContextExchange::kGather;
  return fmt::format(kTitanContextTransform, gathers ? "AllGatherKV" : "Ulysses",
                     gathers ? "AllGatherKVMLAFlexAttention" : "UlyssesMLAAttention");
}

std::vector<std::string> titan_notes(const Plan& plan, const TrainerRun& run) {
  std::vector<std::string> notes = {
      fmt::format("start {} ranks, {} to a node, with a recipe that returns configure(recipe, "
                  "build_model)",
                  device_count(plan.device_matrix), plan.job.cluster.devices_per_node),
      fmt::format("the data, the loss and the optimizer stay the recipe's; size its "
                  "dataloader.max_num_documents for micro-batches of {} tokens",
                  run.micro_batch * run.sequence)};
  if (plan.job.optimizer != Optimizer::kAdam) {
    notes.emplace_back("the plan's memory assumes SGD, whose state is smaller than AdamW's");
  }
  if (plan.job.runtime != Runtime::kTorch) {
    notes.emplace_back(
        "the plan's time and memory were predicted for the megatron runtime; "
        "`--runtime torch` is nearer to torchtitan");
  }
  return notes;
}

}  // namespace

Export export_torchtitan(const Plan& plan) {
  const TrainerRun run = trainer_run(plan);
  check_titan_zero(run);
  check_titan_model(plan, run);
  const bool recomputes = run.layers.recompute.front() == Recompute::kFull;
  const auto lines = [](const std::vector<std::string>& fields) {
    return fmt::to_string(fmt::join(fields, ",\n        "));
  };
  return {.content = fmt::format(
              kTitanModule, fmt::arg("devices", device_count(plan.device_matrix)),
              fmt::arg("imports", titan_imports(run, recomputes)),
              fmt::arg("parallelism", lines(titan_parallelism(plan, run))),
              fmt::arg("sequence", run.sequence),
              fmt::arg("backend", run.cp > 1 ? R"(, attn_backend="flex")" : ""),
              fmt::arg("layers", run.layers.recompute.size()), fmt::arg("width", run.layers.width),
              fmt::arg("transform", titan_transform(run.context)),
              fmt::arg("training", lines(titan_training(plan, run))),
              fmt::arg("remat", recomputes ? "FullActivationRematConfig()" : "None")),
          .notes = titan_notes(plan, run)};
}

}  // namespace shardplan
