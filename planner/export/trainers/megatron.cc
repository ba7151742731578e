// The names are those of megatron.training.arguments, in megatron-core 0.21.
#include <algorithm>
#include <string>

#include <fmt/ranges.h>

#include "base/text.h"
#include "planner/export/inexpressible.h"
#include "planner/export/trainers/trainer_run.h"
#include "planner/export/trainers/trainers.h"

namespace shardplan {
namespace {

class MegatronFlags {
 public:
  void add(std::string_view name) { words_.push_back(fmt::format("--{}", name)); }

  template <typename Value>
  void add(std::string_view name, const Value& value) {
    words_.push_back(fmt::format("--{} {}", name, value));
  }

  std::string line() const { return fmt::format("{}\n", fmt::join(words_, " ")); }

 private:
  std::vector<std::string> words_;
};

// 'Et*3|t*4|t*4|t*3L': the embedding, transformer layers and the loss, stage by stage. Megatron
// takes the number of virtual stages from it.
std::string quoted_stage_layout(const PlannedLayers& layers) {
  std::vector<std::string> stages;
  stages.reserve(layers.in_stage.size());
  for (const int held : layers.in_stage) {
    stages.push_back(held == 0 ? "" : fmt::format("t*{}", held));
  }
  return fmt::format("'E{}L'", fmt::join(stages, "|"));
}

void add_degree_flags(MegatronFlags& flags, const Plan& plan, const TrainerRun& run) {
  flags.add("tensor-model-parallel-size", run.tp);
  if (run.sequence_parallel) flags.add("sequence-parallel");
  flags.add("pipeline-model-parallel-size", run.pp);
  if (run.pp > 1) flags.add("pipeline-model-parallel-layout", quoted_stage_layout(run.layers));
  flags.add("context-parallel-size", run.cp);
  if (run.cp > 1) {
    if (plan.job.attention == AttentionKernel::kPlain) {
      cannot_express("its cp needs fused attention, but the plan's is plain");
    }
    flags.add("cp-comm-type", run.context == ContextExchange::kGather ? "all_gather" : "a2a");
  }
  if (!run.has_experts) return;
  if (run.tp > 1 && !run.sequence_parallel) {
    cannot_express("with experts, its tp needs sequence parallelism, but the plan has none");
  }
  flags.add("expert-model-parallel-size", run.ep);
  flags.add("expert-tensor-parallel-size", run.tp);
  flags.add("moe-token-dispatcher-type", run.ep > 1 ? "alltoall" : "allgather");
  flags.add("moe-grouped-gemm");
}

void add_zero_flags(MegatronFlags& flags, const TrainerRun& run) {
  if (run.zero >= 1) flags.add("use-distributed-optimizer");
  if (run.zero >= 1 && run.replicas > 1) {
    flags.add("num-distributed-optimizer-instances", run.replicas);
  }
  if (run.zero >= 2) {
    flags.add("use-megatron-fsdp");
    flags.add("data-parallel-sharding-strategy",
              run.zero == 2 ? "optim_grads" : "optim_grads_params");
    flags.add("ckpt-format", "fsdp_dtensor");
    flags.add("megatron-fsdp-main-grads-dtype", "fp32");
  }
  if (run.dp * run.cp > 1) flags.add("overlap-grad-reduce");
  if (run.zero >= 1) flags.add("overlap-param-gather");
}

// Megatron's `block` method recomputes the first so many layers of every stage.
int leading_full_layers(const PlannedLayers& layers) {
  int most = 0;
  auto begin = layers.recompute.begin();
  for (const int held : layers.in_stage) {
    most = std::max(most, static_cast<int>(std::count(begin, begin + held, Recompute::kFull)));
    begin += held;
  }
  int layer = 0;
  for (int stage = 0; stage < count(layers.in_stage); ++stage) {
    for (int place = 0; place < layers.in_stage[stage]; ++place, ++layer) {
      if (layers.recompute[layer] == (place < most ? Recompute::kFull : Recompute::kNone)) continue;
      cannot_express(
          "it recomputes all layers alike, or in full the first so many of every stage; layer {}, "
          "in stage {}, fits neither",
          layer, stage);
    }
  }
  return most;
}

void add_recompute_flags(MegatronFlags& flags, const PlannedLayers& layers) {
  const bool uniform = !first_unlike_layer(layers);
  if (uniform && layers.recompute.front() == Recompute::kNone) return;
  if (uniform && layers.recompute.front() == Recompute::kSelective) {
    flags.add("recompute-granularity", "selective");
    flags.add("recompute-modules", "core_attn");
    return;
  }
  flags.add("recompute-granularity", "full");
  flags.add("recompute-method", uniform ? "uniform" : "block");
  flags.add("recompute-num-layers", uniform ? 1 : leading_full_layers(layers));
}

void add_job_flags(MegatronFlags& flags, const Job& job, const TrainerRun& run) {
  flags.add("micro-batch-size", run.micro_batch);
  flags.add("global-batch-size", job.global_batch);
  flags.add("seq-length", run.sequence);
  // Otherwise the loss is a mean of the micro-batches' means.
  flags.add("calculate-per-token-loss");
  if (run.precision == DType::kBFloat16) {
    flags.add("bf16");
  } else if (run.precision == DType::kFloat16) {
    flags.add("fp16");
    flags.add("accumulate-allreduce-grads-in-fp32");
  } else if (run.precision != DType::kFloat32) {
    cannot_express("it does not train in {}", dtype_name(run.precision));
  }
  if (job.attention == AttentionKernel::kPlain) flags.add("attention-backend", "unfused");
  // Its argument parser lets this pass, but DistributedOptimizer asserts otherwise.
  if (job.optimizer == Optimizer::kSgd && run.zero >= 1) {
    cannot_express("its distributed optimizer does not take SGD, but the plan has ZeRO {}",
                   run.zero);
  }
  flags.add("optimizer", job.optimizer == Optimizer::kAdam ? "adam" : "sgd");
  if (job.optimizer == Optimizer::kSgd) flags.add("sgd-momentum", 0);
}

std::vector<std::string> megatron_notes(const Plan& plan, const TrainerRun& run) {
  std::vector<std::string> notes = {fmt::format(
      "start {} ranks, {} to a node, and add the flags of the model ({} layers of width {}), the "
      "data and the learning rate",
      device_count(plan.device_matrix), plan.job.cluster.devices_per_node,
      run.layers.recompute.size(), run.layers.width)};
  if (run.zero >= 2) {
    notes.emplace_back("leave CUDA_DEVICE_MAX_CONNECTIONS unset: Megatron's FSDP refuses 1");
  } else if (run.tp * run.cp > 1) {
    notes.emplace_back("before Blackwell, Megatron's tp and cp need CUDA_DEVICE_MAX_CONNECTIONS=1");
  }
  const auto tables = std::ranges::count(plan.graph.operators, "embedding", &Operator::kind);
  if (run.tp > 1 && tables > 1) {
    notes.emplace_back(
        "Megatron keeps learned positions whole on each tp rank; the prediction "
        "splits their table");
  }
  if (plan.job.runtime != Runtime::kMegatron) {
    notes.emplace_back(
        "the plan's time and memory were predicted for the torch runtime; "
        "`--runtime megatron` predicts Megatron's");
  }
  return notes;
}

}  // namespace

Export export_megatron(const Plan& plan) {
  const TrainerRun run = trainer_run(plan);
  MegatronFlags flags;
  add_degree_flags(flags, plan, run);
  add_zero_flags(flags, run);
  add_recompute_flags(flags, run.layers);
  add_job_flags(flags, plan.job, run);
  return {.content = flags.line(), .notes = megatron_notes(plan, run)};
}

}  // namespace shardplan
