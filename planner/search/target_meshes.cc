#include "planner/search/target_meshes.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"

namespace shardplan {
namespace {

using Obstacle = std::optional<std::string>;

constexpr size_t kMostObstacles = 4;  // in one message
constexpr int64_t kMostMindSporeDevices = 4096;
constexpr int64_t kMindSporeServer = 8;
constexpr int64_t kTorchtitanBlock = 128;  // of queries, in FlexAttention

bool is_causal_attention(const Operator& op) {
  const auto causal = op.attributes.find("causal");
  return op.kind == "attention" && causal != op.attributes.end() &&
         causal->second == Attribute(true);
}

// Such as one dense layer before the repeated ones. It is never recomputed.
bool has_lone_layer(const Model& model) {
  for (OperatorId op = 0; op < model.operator_count(); ++op) {
    const bool attends = model.graph().operators[op].kind == "attention";
    if (attends && !is_recomputable(model, model.segment_of[op])) return true;
  }
  return false;
}

bool ties_weights(const Subject& subject) {
  return std::ranges::any_of(subject.whole.tensors,
                             [](const Tensor& tensor) { return !tensor.aliases.empty(); });
}

// What all attention operators' counts have in common.
int64_t key_value_heads(const Model& model) {
  int64_t common = 0;
  for (const Rule& rule : model.rules) {
    const auto heads = std::ranges::find_if(rule.factors, &Factor::counts_heads);
    if (heads != rule.factors.end()) common = std::gcd(common, heads->size);
  }
  return common;
}

bool lacks_zero(const Subject& subject) {
  return subject.pins.target == Target::kMegatron && subject.job.optimizer == Optimizer::kSgd;
}

Obstacle request_obstacle(const Subject& subject) {
  const Pins& pins = subject.pins;
  const TargetLimits& limits = subject.limits;
  const int64_t devices = device_count(subject.job.cluster);
  if (pins.target == Target::kMindSpore &&
      (devices > kMostMindSporeDevices ||
       (devices % kMindSporeServer != 0 && kMindSporeServer % devices != 0))) {
    return fmt::format("runs on 1, 2, 4 or a multiple of 8 devices, up to {}; the cluster has {}",
                       kMostMindSporeDevices, devices);
  }
  if (pins.target && pins.target != Target::kMegatron &&
      subject.job.runtime == Runtime::kMegatron) {
    return "does not run on the runtime megatron; leave out runtime (--runtime) or target (--for)";
  }
  if (pins.recompute == Recompute::kSelective && !limits.has_selective_recompute) {
    return "does not recompute attention alone; recompute may be none or full";
  }
  if (!limits.own_decoder) return std::nullopt;
  if (std::ranges::none_of(subject.model.graph().operators, is_causal_attention)) {
    return "trains decoders, and this graph has no causal attention";
  }
  if (!pins.layouts.empty()) return "runs only classic layouts, so pin their degrees instead";
  if (pins.recompute.value_or(Recompute::kNone) != Recompute::kNone &&
      has_lone_layer(subject.model)) {
    return "recomputes all layers alike, and one of these is unlike the rest";
  }
  if (lacks_zero(subject) && pins.zero.value_or(0) > 0) return "has only zero 0 with SGD";
  if (pins.target != Target::kTorchtitan) return std::nullopt;
  if (subject.job.attention == AttentionKernel::kPlain) return "has only fused attention";
  if (std::ranges::count(subject.whole.tensors, DType::kFloat16, &Tensor::dtype) > 0) {
    return "does not train in float16; give the precision (--precision) bf16 or fp32";
  }
  return std::nullopt;
}

// torchtitan's pipeline keeps weights and gradients whole during a step, and it always shards over
// cp and ep.
bool has_zero_stage(const Subject& subject, int zero, bool pipelined, bool has_cp_or_ep) {
  if (lacks_zero(subject)) return zero == 0;
  if (subject.pins.target != Target::kTorchtitan) return true;
  return zero == 1 || (zero == 3 && !pipelined) || (zero == 0 && !has_cp_or_ep);
}

bool has_sequence_mode(const Subject& subject, bool sequence_parallel, int64_t cp, int64_t tp) {
  if (!subject.limits.own_decoder || tp == 1) return true;
  return sequence_parallel ? subject.longest_sequence % (cp * tp) == 0 : subject.experts == 1;
}

Obstacle torchtitan_obstacle(const Subject& subject, MeshShape shape) {
  const Pins& pins = subject.pins;
  if (subject.experts > 1 && shape.tp > 1) return "does not split experts over tp";
  if (shape.pp > 1 && ties_weights(subject)) return "cannot pipeline a model with tied embeddings";
  if (shape.cp > 1 && subject.longest_sequence % (kTorchtitanBlock * shape.cp) != 0) {
    return fmt::format("needs {} x cp to divide the sequence of {}", kTorchtitanBlock,
                       subject.longest_sequence);
  }
  if (pins.shard_degree == 1 && shape.dp > 1 && shape.cp * shape.ep > 1) {
    return "always shards over cp and ep, which shard_degree 1 rules out";
  }
  if (has_zero_stage(subject, pins.zero.value_or(1), shape.pp > 1, shape.cp * shape.ep > 1)) {
    return std::nullopt;
  }
  return "has zero 1, zero 3 without a pipeline, and zero 0 without cp or ep";
}

Obstacle decoder_obstacle(const Subject& subject, MeshShape shape) {
  if (const int64_t heads = key_value_heads(subject.model); heads % shape.tp != 0) {
    return fmt::format("needs tp to divide the {} key-value heads, which {} does not", heads,
                       shape.tp);
  }
  if (shape.cp > 1 && subject.longest_sequence % (2 * shape.cp) != 0) {
    return fmt::format("needs twice cp to divide the sequence of {}, which {} does not",
                       subject.longest_sequence, 2 * shape.cp);
  }
  if (shape.cp > 1 && subject.job.attention == AttentionKernel::kPlain) {
    return "has cp only with fused attention";
  }
  if (shape.cp > 1 && shape.ep > 1) return "groups other ranks for ep than a plan with cp does";
  const auto allows = [&](bool mode) {
    return subject.pins.sequence_parallel.value_or(mode) == mode &&
           has_sequence_mode(subject, mode, shape.cp, shape.tp);
  };
  if (!allows(true) && !allows(false)) {
    return "needs sequence parallelism for experts under tp, and cp x tp to divide the sequence "
           "for that";
  }
  if (subject.pins.target == Target::kTorchtitan) return torchtitan_obstacle(subject, shape);
  return std::nullopt;
}

}  // namespace

void check_suits_target(const Subject& subject) {
  if (const Obstacle obstacle = request_obstacle(subject)) {
    refuse("{} {}", subject.limits.name, *obstacle);
  }
}

std::optional<std::string> target_obstacle(const Subject& subject, MeshShape shape) {
  const TargetLimits& limits = subject.limits;
  if (shape.pp > 1 && !limits.has_pipelines) return "takes no plan with a pipeline (pp)";
  if (shape.cp > 1 && !limits.has_context) return "takes no plan with context parallelism (cp)";
  if (shape.ep > 1 && !limits.has_experts) return "takes no plan with expert parallelism (ep)";
  const int64_t at_once = shape.dp * subject.pins.micro_batch.value_or(1);
  if (!limits.has_short_micro_batches && subject.job.global_batch % at_once != 0) {
    return fmt::format("needs dp x micro_batch to divide the global batch of {}, which {} does not",
                       subject.job.global_batch, at_once);
  }
  if (!limits.has_single_sample_micro_batches && subject.pins.micro_batch && at_once == 1 &&
      subject.job.global_batch > 1) {
    return "needs dp x micro_batch to be at least 2";
  }
  const int64_t shard_degree = subject.pins.shard_degree.value_or(1);
  if (limits.shards_first_dim && shape.tp > 1 && shard_degree > 1 && shard_degree < shape.dp) {
    return "shards over a part of dp (shard_degree) only without tp";
  }
  return limits.own_decoder ? decoder_obstacle(subject, shape) : std::nullopt;
}

void refuse_meshes(const Subject& subject, const std::vector<MeshShape>& shapes) {
  std::vector<Obstacle> seen;
  std::string lines;
  for (const MeshShape shape : shapes) {
    Obstacle obstacle = target_obstacle(subject, shape);
    if (seen.size() == kMostObstacles || std::ranges::count(seen, obstacle) > 0) continue;
    lines += fmt::format("\n  with dp {}, tp {}, cp {}, ep {} and pp {}, {} {}", shape.dp, shape.tp,
                         shape.cp, shape.ep, shape.pp, subject.limits.name, obstacle.value_or(""));
    seen.push_back(std::move(obstacle));
  }
  if (seen.size() == 1) refuse("{} {}", subject.limits.name, seen.front().value_or(""));
  refuse("no mesh of these devices suits {}. For example:{}", subject.limits.name, lines);
}

std::vector<int> zero_stages(const Subject& subject, const Mesh& mesh) {
  if (subject.pins.zero) return {*subject.pins.zero};
  std::vector<int> stages = {0, 1, 2, 3};
  std::erase_if(stages, [&](int zero) {
    return !has_zero_stage(subject, zero, mesh.pp > 1, !mesh.cp.empty() || mesh.ep.has_value());
  });
  return stages;
}

std::vector<bool> sequence_parallel_modes(const Subject& subject, const Mesh& mesh) {
  if (subject.pins.sequence_parallel) return {*subject.pins.sequence_parallel};
  if (mesh.tp.empty()) return {false};
  std::vector<bool> modes = {false, true};
  std::erase_if(modes, [&](bool mode) {
    return !has_sequence_mode(subject, mode, degree_of(mesh, mesh.cp), degree_of(mesh, mesh.tp));
  });
  return modes;
}

std::vector<Recompute> recompute_modes(const Subject& subject) {
  if (subject.pins.recompute) return {*subject.pins.recompute};
  if (subject.limits.own_decoder && has_lone_layer(subject.model)) return {Recompute::kNone};
  if (!subject.limits.has_selective_recompute) return {Recompute::kNone, Recompute::kFull};
  return {Recompute::kNone, Recompute::kSelective, Recompute::kFull};
}

}  // namespace shardplan
