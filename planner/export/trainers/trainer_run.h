// A plan in the terms that Megatron and torchtitan share: a decoder in the classic layouts.
#pragma once

#include <cstdint>
#include <optional>

#include "planner/export/trainers/classic_layouts.h"
#include "planner/export/trainers/layers.h"

namespace shardplan {

struct TrainerRun {
  int64_t dp = 1;
  int64_t tp = 1;
  int64_t cp = 1;
  int64_t ep = 1;
  int64_t pp = 1;
  int64_t replicas = 1;  // how many parts of dp each hold the whole training state
  int zero = 0;
  bool sequence_parallel = false;
  ContextExchange context = ContextExchange::kNone;
  int64_t micro_batch = 1;
  int64_t sequence = 1;
  DType precision = DType::kBFloat16;
  bool has_experts = false;
  PlannedLayers layers;
};

// Throws NoSolution for what neither can express.
TrainerRun trainer_run(const Plan& plan);

// The first layer that recomputes otherwise than layer 0.
std::optional<int> first_unlike_layer(const PlannedLayers& layers);

}  // namespace shardplan
