// What is to be trained on what, apart from the model.
#pragma once

#include <cstdint>
#include <optional>

#include "planner/cost/cluster.h"
#include "planner/cost/runtime.h"
#include "planner/graph/graph.h"

namespace shardplan {

constexpr int64_t kMaxGlobalBatch = 1 << 24;

enum class AttentionKernel : uint8_t {
  kFlash,  // fused: the scores never reach memory
  kPlain,  // matmul, softmax, matmul: the scores are kept for backward
};

struct Job {
  Cluster cluster;
  int64_t global_batch = 0;  // samples per optimizer step; 0 means the graph's own batch
  Runtime runtime = Runtime::kTorch;
  Optimizer optimizer = Optimizer::kAdam;
  AttentionKernel attention = AttentionKernel::kFlash;
  // Replaces the graph's floating dtypes. Weights of 16 bits are trained with float32 masters.
  std::optional<DType> precision;
  // Per device. Without it, the limit is the device's memory less `headroom`.
  std::optional<int64_t> memory_limit_bytes;
  double headroom = 0.05;  // the share left to the driver and to fragmentation
  bool operator==(const Job&) const = default;
};

// Throws BadInput, naming the field.
void check_job(const Job& job);

int64_t memory_limit(const Job& job);

// The graph in the job's precision and with its attention kernel. Casts and the loss keep their
// dtypes.
Graph graph_for_job(Graph graph, const Job& job);

}  // namespace shardplan
