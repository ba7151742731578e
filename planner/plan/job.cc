#include "planner/plan/job.h"

#include "base/errors.h"
#include "planner/rules/catalog.h"

namespace shardplan {

void check_job(const Job& job) {
  check_cluster(job.cluster);
  if (job.global_batch < 0 || job.global_batch > kMaxGlobalBatch) {
    refuse("global_batch: {} is outside 1 to {}", job.global_batch, kMaxGlobalBatch);
  }
  if (job.precision && !is_floating(*job.precision)) {
    refuse("precision: {} is not a floating dtype", dtype_name(*job.precision));
  }
  if (job.memory_limit_bytes && *job.memory_limit_bytes < 1) {
    refuse("memory_limit: {} bytes; it must be positive", *job.memory_limit_bytes);
  }
  const bool is_share = job.headroom >= 0 && job.headroom < 1;
  if (!is_share) refuse("headroom: {} is not a share from 0 to below 1", job.headroom);
}

int64_t memory_limit(const Job& job) {
  const auto memory = static_cast<double>(job.cluster.device.memory_bytes);
  return job.memory_limit_bytes.value_or(static_cast<int64_t>(memory * (1 - job.headroom)));
}

Graph graph_for_job(Graph graph, const Job& job) {
  bool retyped = false;
  for (Tensor& tensor : graph.tensors) {
    if (!job.precision || !is_floating(tensor.dtype) || tensor.dtype == *job.precision) continue;
    tensor.dtype = *job.precision;
    retyped = true;
  }
  for (Operator& op : graph.operators) {
    if (op.kind == "attention" && job.attention == AttentionKernel::kPlain) {
      op.attributes["kernel"] = std::string("plain");
    }
    if (!retyped) continue;
    const Rule rule = rule_for(call_of(graph, op));
    for (int output = 0; output < count(op.outputs); ++output) {
      graph.tensors[op.outputs[output]].dtype = rule.dtypes[output];
    }
  }
  return graph;
}

}  // namespace shardplan
