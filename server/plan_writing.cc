#include "server/plan_writing.h"

#include <array>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include "device_matrix/shards.h"
#include "planner/rules/catalog.h"
#include "server/enums.h"
#include "server/estimate_messages.h"
#include "server/graph_messages.h"
#include "server/halo_messages.h"
#include "server/job_messages.h"
#include "server/wire.h"

namespace shardplan {
namespace {

// Turns a stage's ids into the names that its plan gives them.
class StageWriter {
 public:
  StageWriter(const Plan& plan, const std::stop_token& stop)
      : graph_(plan.graph), matrix_(plan.device_matrix), stop_(stop) {}

  void write(const Stage& stage, v1::Stage& message) const {
    write_all(stage.loaded, message.mutable_loaded());
    write_all(stage.parameters, message.mutable_parameters());
    write_all(stage.blocks, message.mutable_blocks());
    write_all(stage.results, message.mutable_results());
    write_all(stage.sends, message.mutable_sends());
  }

 private:
  template <typename Value, typename Repeated>
  void write_all(const std::vector<Value>& values, Repeated* field) const {
    for (const Value& value : values) {
      throw_if_stopped(stop_);
      write(value, *field->Add());
    }
  }

  const std::string& name(TensorId tensor) const { return graph_.tensors[tensor].name; }
  std::string text(const Layout& layout) const { return to_text(layout, matrix_); }

  void write(const Step& step, v1::Step& message) const { message = to_message(step, matrix_); }

  void write(const LoadedTensor& loaded, v1::LoadedTensor& message) const {
    message.set_tensor(name(loaded.tensor));
    message.set_layout(text(loaded.layout));
  }

  void write(const StoredParameter& parameter, v1::StoredParameter& message) const {
    message.set_tensor(name(parameter.tensor));
    message.set_stored(text(parameter.stored));
    message.set_gradient(text(parameter.gradient));
    message.set_optimizer(text(parameter.optimizer));
    write_all(parameter.sync, message.mutable_sync());
    write_all(parameter.update, message.mutable_update());
    message.set_zero(parameter.zero);
  }

  void write(const Use& use, v1::Use& message) const {
    message.set_tensor(name(use.tensor));
    message.set_layout(text(use.layout));
    write_all(use.forward, message.mutable_forward());
    if (use.gradient) message.set_gradient(text(*use.gradient));
    write_all(use.backward, message.mutable_backward());
    message.set_regather(use.regather);
  }

  void write(const Operand& operand, v1::Operand& message) const {
    message.set_use(operand.use);
    write_all(operand.backward, message.mutable_backward());
  }

  void write(const Instruction& instruction, v1::Instruction& message) const {
    const Operator& op = graph_.operators[instruction.op];
    message.set_op(op.name);
    write_all(instruction.inputs, message.mutable_inputs());
    for (size_t i = 0; i < instruction.outputs.size(); ++i) {
      const Layout& layout = instruction.outputs[i];
      v1::Output& output = *message.add_outputs();
      output.set_layout(text(layout));
      fill(output.mutable_shard_shape(),
           largest_shard_shape(graph_.tensors[op.outputs[i]].shape, layout));
    }
    const auto on_matrix = [&](const auto& part) { return to_message(part, matrix_); };
    fill(message.mutable_halos(), instruction.halos, on_matrix);
    fill(message.mutable_exchanges(), instruction.exchanges, on_matrix);
    fill(message.mutable_random_axes(), axis_names(matrix_, instruction.random_axes));
    message.set_view(rule_for(call_of(graph_, op)).work.kernel == Kernel::kView);
    if (const std::optional<SummedBatch>& batch = instruction.summed_batch) {
      message.mutable_summed_batch()->set_input(batch->input);
      message.mutable_summed_batch()->set_dim(batch->dim);
      message.mutable_summed_batch()->set_stride(batch->stride);
    }
    if (const std::optional<Dispatch>& dispatch = instruction.dispatch) {
      fill(message.mutable_dispatch()->mutable_axes(), axis_names(matrix_, dispatch->axes));
      message.mutable_dispatch()->set_bytes(dispatch->bytes);
    }
  }

  void write(const Bucket& bucket, v1::Bucket& message) const {
    message.set_phase(to_wire(kBucketPhases, bucket.phase));
    message.set_kind(to_wire(kStepKinds, bucket.kind));
    fill(message.mutable_axes(), axis_names(matrix_, bucket.axes));
    for (const TensorId parameter : bucket.parameters) message.add_parameters(name(parameter));
    message.set_bytes(bucket.bytes);
  }

  void write(const Block& block, v1::Block& message) const {
    message.set_name(block.name);
    message.set_repeat(block.repeat);
    message.set_repeats(block.repeats);
    message.set_recompute(to_wire(kRecomputes, block.recompute));
    write_all(block.uses, message.mutable_uses());
    write_all(block.instructions, message.mutable_instructions());
    write_all(block.buckets, message.mutable_buckets());
  }

  void write(const SentTensor& sent, v1::SentTensor& message) const {
    message.set_tensor(name(sent.tensor));
    message.set_layout(text(sent.layout));
  }

  void write(const Result& result, v1::Result& message) const {
    message.set_tensor(name(result.tensor));
    message.set_layout(text(result.layout));
    write_all(result.steps, message.mutable_steps());
  }

  const Graph& graph_;
  const DeviceMatrix& matrix_;
  const std::stop_token& stop_;
};

v1::Proof write_proof(const Proof& proof) {
  v1::Proof message;
  if (proof.cost > 0) {
    message.set_gap(1 - (static_cast<double>(proof.lower_bound) / static_cast<double>(proof.cost)));
  }
  message.set_cost(proof.cost);
  message.set_lower_bound(proof.lower_bound);
  message.set_seconds_per_unit(proof.seconds_per_unit);
  message.set_classic_only(proof.classic_only);
  message.set_traffic_weight(proof.traffic_weight);
  message.set_seconds_per_byte(proof.seconds_per_byte);
  if (proof.usage_limit) message.set_usage_limit(*proof.usage_limit);
  return message;
}

v1::Baseline write_baseline(const Baseline& baseline) {
  v1::Baseline message;
  *message.mutable_degrees() = to_message(baseline.degrees);
  message.set_step_seconds(baseline.step_seconds);
  message.set_peak_memory_bytes(baseline.peak_memory_bytes);
  return message;
}

void write_mesh(const Plan& plan, v1::Plan& message) {
  const DeviceMatrix& matrix = plan.device_matrix;
  *message.mutable_device_matrix() = to_message(matrix);
  for (const AxisRole& role : plan.roles) {
    v1::AxisRole& added = *message.add_roles();
    added.set_name(role.name);
    for (const AxisId axis : role.axes) added.add_axes(matrix.axes[axis].name);
  }
  for (const Group& group : plan.groups) {
    v1::Group& added = *message.add_groups();
    added.set_name(group.name);
    fill(added.mutable_axes(), axis_names(matrix, group.axes));
    fill(added.mutable_ranks(), group.ranks);
  }
}

// The inputs and the decisions: what the fingerprint covers.
v1::Plan write_decisions(const Plan& plan, const std::stop_token& stop) {
  v1::Plan message;
  message.set_format_version(kFormatVersion);
  message.set_parameter_count(parameter_count(plan.graph));
  message.set_sequence_length(sequence_length(plan.graph).value_or(0));
  write_mesh(plan, message);
  *message.mutable_degrees() = to_message(plan.degrees);
  message.set_classic(plan.classic);
  message.set_micro_batches(plan.micro_batches);
  *message.mutable_job() = to_message(plan.job);
  *message.mutable_cluster() = to_message(plan.job.cluster);
  throw_if_stopped(stop);
  *message.mutable_graph() = to_message(plan.graph);
  message.mutable_graph()->clear_name();
  for (const Stage& stage : plan.stages)
    StageWriter(plan, stop).write(stage, *message.add_stages());
  return message;
}

// The first half of the SHA-256 of its bytes. A plan has no maps, so those have one order.
std::string fingerprint_of(const v1::Plan& decisions) {
  const std::string bytes = decisions.SerializeAsString();
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(digest.size() / 2), ""));
}

}  // namespace

v1::DeviceMatrix to_message(const DeviceMatrix& matrix) {
  v1::DeviceMatrix message;
  for (const Axis& axis : matrix.axes) {
    v1::Axis& added = *message.add_axes();
    added.set_name(axis.name);
    added.set_size(axis.size);
  }
  fill(message.mutable_devices(), matrix.devices);
  return message;
}

v1::Step to_message(const Step& step, const DeviceMatrix& matrix) {
  v1::Step message;
  message.set_kind(to_wire(kStepKinds, step.kind));
  fill(message.mutable_axes(), axis_names(matrix, step.axes));
  message.set_from_layout(to_text(step.from, matrix));
  message.set_to_layout(to_text(step.to, matrix));
  message.set_bytes(step.bytes);
  return message;
}

v1::Exchange to_message(const Exchange& exchange, const DeviceMatrix& matrix) {
  v1::Exchange message;
  message.set_statistic(exchange.statistic);
  message.set_reduction(to_wire(kReductions, exchange.reduction));
  message.set_in_pass(to_wire(kPasses, exchange.pass));
  fill(message.mutable_axes(), axis_names(matrix, exchange.axes));
  message.set_bytes(exchange.bytes);
  return message;
}

v1::Plan to_message(const Plan& plan) { return to_message(plan, std::stop_token()); }

v1::Plan to_message(const Plan& plan, const std::stop_token& stop) {
  v1::Plan message = write_decisions(plan, stop);
  message.set_fingerprint(fingerprint_of(message));
  message.mutable_graph()->set_name(plan.graph.name);
  *message.mutable_estimate() = to_message(plan.estimate);
  if (plan.baseline) *message.mutable_baseline() = write_baseline(*plan.baseline);
  if (plan.proof) *message.mutable_proof() = write_proof(*plan.proof);
  fill(message.mutable_warnings(), plan.warnings);
  return message;
}

}  // namespace shardplan
