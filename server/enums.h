// The core's enums beside the API's, for to_wire and from_wire.
#pragma once

#include <array>
#include <utility>

#include "planner/plan/plan.h"
#include "planner/plan/target.h"
#include "shardplan/v1/program.pb.h"

namespace shardplan {

inline constexpr std::array kRuntimes = {
    std::pair(Runtime::kTorch, v1::RUNTIME_TORCH),
    std::pair(Runtime::kMegatron, v1::RUNTIME_MEGATRON),
};

inline constexpr std::array kTargets = {
    std::pair(Target::kTorch, v1::TARGET_TORCH),
    std::pair(Target::kJax, v1::TARGET_JAX),
    std::pair(Target::kMindSpore, v1::TARGET_MINDSPORE),
    std::pair(Target::kMegatron, v1::TARGET_MEGATRON),
    std::pair(Target::kTorchtitan, v1::TARGET_TORCHTITAN),
};

inline constexpr std::array kOptimizers = {
    std::pair(Optimizer::kAdam, v1::OPTIMIZER_ADAM),
    std::pair(Optimizer::kMomentum, v1::OPTIMIZER_MOMENTUM),
    std::pair(Optimizer::kSgd, v1::OPTIMIZER_SGD),
};

inline constexpr std::array kAttentionKernels = {
    std::pair(AttentionKernel::kFlash, v1::ATTENTION_KERNEL_FLASH),
    std::pair(AttentionKernel::kPlain, v1::ATTENTION_KERNEL_PLAIN),
};

inline constexpr std::array kRecomputes = {
    std::pair(Recompute::kNone, v1::RECOMPUTE_NONE),
    std::pair(Recompute::kSelective, v1::RECOMPUTE_SELECTIVE),
    std::pair(Recompute::kFull, v1::RECOMPUTE_FULL),
};

inline constexpr std::array kStepKinds = {
    std::pair(StepKind::kSlice, v1::STEP_KIND_SLICE),
    std::pair(StepKind::kMask, v1::STEP_KIND_MASK),
    std::pair(StepKind::kAllGather, v1::STEP_KIND_ALL_GATHER),
    std::pair(StepKind::kReduceScatter, v1::STEP_KIND_REDUCE_SCATTER),
    std::pair(StepKind::kAllReduce, v1::STEP_KIND_ALL_REDUCE),
    std::pair(StepKind::kAllToAll, v1::STEP_KIND_ALL_TO_ALL),
    std::pair(StepKind::kPermute, v1::STEP_KIND_PERMUTE),
};

inline constexpr std::array kReductions = {
    std::pair(Reduction::kSum, v1::REDUCTION_SUM),
    std::pair(Reduction::kMax, v1::REDUCTION_MAX),
};

inline constexpr std::array kPasses = {
    std::pair(Pass::kForward, v1::PASS_FORWARD),
    std::pair(Pass::kBackward, v1::PASS_BACKWARD),
    std::pair(Pass::kStep, v1::PASS_STEP),
};

inline constexpr std::array kBucketPhases = {
    std::pair(BucketPhase::kGather, v1::BUCKET_PHASE_GATHER),
    std::pair(BucketPhase::kRegather, v1::BUCKET_PHASE_REGATHER),
    std::pair(BucketPhase::kReduce, v1::BUCKET_PHASE_REDUCE),
    std::pair(BucketPhase::kSync, v1::BUCKET_PHASE_SYNC),
    std::pair(BucketPhase::kUpdate, v1::BUCKET_PHASE_UPDATE),
};

}  // namespace shardplan
