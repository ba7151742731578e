// The plan against its job: the devices, the batch and the estimate.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "base/text.h"
#include "device_matrix/shards.h"
#include "planner/rules/batching.h"
#include "planner/verify/validator/inspection.h"

namespace shardplan {
namespace {

// Seconds are summed in another order here.
constexpr double kSecondsTolerance = 1e-9;

// Major first.
std::vector<AxisId> axes_in_role(const Plan& plan, std::string_view name) {
  std::vector<AxisId> axes;
  for (const AxisRole& role : plan.roles) {
    if (role.name == name) axes.insert(axes.end(), role.axes.begin(), role.axes.end());
  }
  return axes;
}

bool roles_share_out_axes(const Plan& plan) {
  std::vector<AxisId> listed;
  for (const AxisRole& role : plan.roles) {
    if (role.name != "ep") listed.insert(listed.end(), role.axes.begin(), role.axes.end());
  }
  std::vector<AxisId> all(plan.device_matrix.axes.size());
  std::iota(all.begin(), all.end(), 0);
  return std::ranges::is_permutation(listed, all);
}

bool ep_ends_dp(const Plan& plan) {
  const std::vector<AxisId> dp = axes_in_role(plan, "dp");
  const std::vector<AxisId> ep = axes_in_role(plan, "ep");
  return ep.empty() || (!dp.empty() && ep == std::vector{dp.back()});
}

Shape sizes_in_role(const Plan& plan, std::string_view name) {
  const std::vector<AxisId> axes = axes_in_role(plan, name);
  Shape sizes;
  sizes.reserve(axes.size());
  for (const AxisId axis : axes) sizes.push_back(plan.device_matrix.axes[axis].size);
  return sizes;
}

void check_shard_degree(Inspection& inspection) {
  Shape dp = sizes_in_role(inspection.plan, "dp");
  dp.insert(dp.begin(), 2, 1);
  const int64_t last_two = dp.back() * dp[dp.size() - 2];
  const int64_t degree = inspection.plan.degrees.shard_degree;
  if (degree == 1 || degree == dp.back() || degree == last_two) return;
  inspection.fault({"degrees"},
                   "shard_degree is {}; it must be 1, the {} of dp's last axis, or the {} of its "
                   "last two",
                   degree, dp.back(), last_two);
}

void check_pipeline(Inspection& inspection) {
  const Plan& plan = inspection.plan;
  const Degrees& degrees = plan.degrees;
  if (degrees.pp < 1 || degrees.virtual_stages < 1 ||
      count(plan.stages) != checked_multiply(degrees.pp, degrees.virtual_stages)) {
    inspection.fault({"stages"}, "there are {}, but there must be pp {} x virtual_stages {}",
                     plan.stages.size(), degrees.pp, degrees.virtual_stages);
    return;
  }
  if (degrees.virtual_stages > 1 && plan.micro_batches % degrees.pp != 0) {
    inspection.fault({"stages"}, "they are interleaved, so pp {} must divide the {} micro-batches",
                     degrees.pp, plan.micro_batches);
  }
  if (degrees.pp == 1) return;
  inspection.pipeline = {0};
  if (axes_in_role(plan, "pp") != std::vector<AxisId>{0}) {
    inspection.fault({"roles"}, "pp must be the first axis of {}", to_text(plan.device_matrix));
  }
}

void check_degrees(Inspection& inspection) {
  const Plan& plan = inspection.plan;
  const Degrees& degrees = plan.degrees;
  const std::array<std::pair<std::string_view, int64_t>, 5> stated = {{{"dp", degrees.dp},
                                                                       {"tp", degrees.tp},
                                                                       {"cp", degrees.cp},
                                                                       {"ep", degrees.ep},
                                                                       {"pp", degrees.pp}}};
  for (const auto& [role, degree] : stated) {
    const int64_t devices = product(sizes_in_role(plan, role));
    if (degree == devices) continue;
    inspection.fault({"degrees"}, "{} is {}, but its axes in {} have {} devices", role, degree,
                     to_text(plan.device_matrix), devices);
  }
  if (degrees.zero && (*degrees.zero < 0 || *degrees.zero > 3)) {
    inspection.fault({"degrees"}, "zero is {}; it must be 0 to 3", *degrees.zero);
  }
  check_shard_degree(inspection);
  check_pipeline(inspection);
}

// Why a step cannot be cut into micro-batches. A batch of 1 cannot be traced, and gives no reason.
std::optional<std::string> why_one_micro_batch(const Inspection& inspection) {
  const Graph& graph = inspection.plan.graph;
  if (batch_length(graph) == 1) return std::nullopt;
  const FoldedGraph unfolded = {.graph = graph};
  return batching_of(unfolded, inspection.rules, trace_structure(unfolded, inspection.rules))
      .coupled;
}

void check_estimated_time(Inspection& inspection) {
  const Estimate& estimate = inspection.plan.estimate;
  const TimeBreakdown& time = estimate.time;
  const auto is_amount = [](double value) { return std::isfinite(value) && value >= 0; };
  const std::array parts = {time.compute,           time.recompute, time.activation_traffic,
                            time.parameter_traffic, time.optimizer, time.bubble};
  const std::array others = {estimate.step_seconds, estimate.mfu, time.hidden_traffic};
  const double sum = std::accumulate(parts.begin(), parts.end(), 0.0);
  if (!std::ranges::all_of(parts, is_amount) || !std::ranges::all_of(others, is_amount)) {
    inspection.fault({"estimate"}, "a time or the MFU is negative or not finite");
  } else if (std::abs(sum - estimate.step_seconds) > kSecondsTolerance * estimate.step_seconds) {
    inspection.fault({"estimate"}, "a step takes {} s, but its parts add up to {} s",
                     estimate.step_seconds, sum);
  }
  if (const auto& baseline = inspection.plan.baseline;
      baseline && !is_amount(baseline->step_seconds)) {
    inspection.fault({"baseline"}, "its step time is negative or not finite");
  }
  if (const auto& proof = inspection.plan.proof) {
    const std::array weights = {proof->seconds_per_unit, proof->traffic_weight,
                                proof->seconds_per_byte};
    if (std::ranges::all_of(weights, is_amount)) return;
    inspection.fault({"proof"}, "a weight is negative or not finite");
  }
}

// What a device at this position of the pipeline holds of the parameters and constants.
int64_t weight_bytes_at(const Inspection& inspection, int64_t position) {
  const Plan& plan = inspection.plan;
  std::set<TensorId> held;
  for (int64_t stage = position; stage < count(plan.stages); stage += plan.degrees.pp) {
    for (const LoadedTensor& loaded : plan.stages[stage].loaded) held.insert(loaded.tensor);
    for (const StoredParameter& one : plan.stages[stage].parameters) held.insert(one.tensor);
  }
  int64_t bytes = 0;
  for (const TensorId id : held) {
    const Tensor& tensor = inspection.tensor(id);
    if (tensor.kind == TensorKind::kInput) continue;
    const int64_t elements = largest_shard_elements(tensor.shape, *inspection.origins[id]);
    bytes = checked_add(bytes, elements * element_bytes(tensor.dtype));
  }
  return bytes;
}

// The fullest device may be at any position, since activations fill it too.
int64_t least_weight_bytes(const Inspection& inspection) {
  int64_t least = weight_bytes_at(inspection, 0);
  for (int64_t position = 1; position < inspection.plan.degrees.pp; ++position) {
    least = std::min(least, weight_bytes_at(inspection, position));
  }
  return least;
}

void check_estimated_memory(Inspection& inspection) {
  const Estimate& estimate = inspection.plan.estimate;
  const MemoryBreakdown& memory = estimate.memory;
  const std::array parts = {memory.weights,     memory.gradients,        memory.optimizer_state,
                            memory.activations, memory.gathered_weights, memory.logits,
                            memory.workspace};
  const int64_t sum = std::accumulate(parts.begin(), parts.end(), int64_t{0}, checked_add);
  if (std::ranges::min(parts) < 0 || sum != estimate.peak_memory_bytes) {
    inspection.fault({"estimate"}, "the peak of {} bytes must be the sum of {}, with none negative",
                     estimate.peak_memory_bytes, shape_text(parts));
  }
  if (const int64_t held = least_weight_bytes(inspection); memory.weights < held) {
    inspection.fault({"estimate"}, "weights take {} bytes, but the stored layouts hold {}",
                     memory.weights, held);
  }
  if (const int64_t limit = memory_limit(inspection.plan.job);
      estimate.memory_limit_bytes != limit) {
    inspection.fault({"estimate"}, "the memory limit is {} bytes, but the job's is {}",
                     estimate.memory_limit_bytes, limit);
  }
}

}  // namespace

void check_devices(Inspection& inspection) {
  const Plan& plan = inspection.plan;
  const DeviceMatrix& matrix = plan.device_matrix;
  check_job(plan.job);
  check_device_matrix(matrix);
  const int64_t devices = device_count(plan.job.cluster);
  if (device_count(matrix) != devices) {
    inspection.fault({"device matrix"}, "{} has {} devices, but the cluster has {}",
                     to_text(matrix), device_count(matrix), devices);
  }
  if (!matrix.devices.empty() && std::ranges::max(matrix.devices) >= devices) {
    inspection.fault({"device matrix"}, "it lists rank {}, but the cluster's are 0 to {}",
                     std::ranges::max(matrix.devices), devices - 1);
  }
  if (!roles_share_out_axes(plan)) {
    inspection.fault({"roles"}, "each axis of {} must be in exactly one besides ep",
                     to_text(matrix));
  } else if (!ep_ends_dp(plan)) {
    inspection.fault({"roles"}, "ep must be the last axis of dp");
  } else {
    check_degrees(inspection);
  }
}

void check_batch(Inspection& inspection) {
  const Plan& plan = inspection.plan;
  const int64_t samples = batch_length(plan.graph).value_or(1);
  const int64_t in_step = plan.job.global_batch == 0 ? samples : plan.job.global_batch;
  for (const Tensor& input : plan.graph.tensors) {
    if (!input.batch_dim || input.shape[*input.batch_dim] == samples) continue;
    inspection.fault({"tensor", input.name}, "its batch is {}, but an earlier input's is {}",
                     input.shape[*input.batch_dim], samples);
  }
  const int64_t per_rank = ceil_div(samples, plan.degrees.dp);
  if (plan.degrees.micro_batch != per_rank ||
      samples != std::min(in_step, per_rank * plan.degrees.dp)) {
    inspection.fault({"batch"},
                     "the graph has {} samples; it must have micro_batch {} x dp {}, or the global "
                     "batch of {} if that is less",
                     samples, plan.degrees.micro_batch, plan.degrees.dp, in_step);
  }
  if (plan.micro_batches != ceil_div(in_step, samples)) {
    inspection.fault({"batch"}, "there are {} micro-batches, but {} samples, {} at a time, take {}",
                     plan.micro_batches, in_step, samples, ceil_div(in_step, samples));
  }
  if (plan.micro_batches <= 1) return;
  if (const std::optional<std::string> why = why_one_micro_batch(inspection)) {
    inspection.fault({"batch"}, "there are {} micro-batches; there must be one, because {}",
                     plan.micro_batches, *why);
  }
}

void check_estimate(Inspection& inspection) {
  check_estimated_time(inspection);
  check_estimated_memory(inspection);
}

}  // namespace shardplan
