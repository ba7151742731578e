#include "server/explanation_messages.h"

#include <set>

#include "server/enums.h"
#include "server/estimate_messages.h"
#include "server/graph_messages.h"
#include "server/plan_messages.h"
#include "server/wire.h"

namespace shardplan {
namespace {

v1::AxisTraffic write_traffic(const AxisTraffic& traffic, const DeviceMatrix& matrix) {
  v1::AxisTraffic message;
  fill(message.mutable_axes(), axis_names(matrix, traffic.axes));
  message.set_between_nodes(traffic.between_nodes);
  message.set_activation_seconds(traffic.activation_seconds);
  message.set_parameter_seconds(traffic.parameter_seconds);
  message.set_hidden_seconds(traffic.hidden_seconds);
  message.set_bytes(traffic.bytes);
  return message;
}

v1::PositionCost write_position(const PositionCost& position) {
  v1::PositionCost message;
  fill(message.mutable_stages(), position.stages);
  message.set_blocks(position.blocks);
  message.set_recomputed_blocks(position.recomputed_blocks);
  *message.mutable_time() = to_message(position.time);
  *message.mutable_memory() = to_message(position.memory);
  message.set_peak_memory_bytes(total(position.memory));
  return message;
}

v1::ExplainedTensor write_operand(const Decisions& decisions, TensorId id, const Layout& layout) {
  const DeviceMatrix& matrix = decisions.setting.mesh.matrix;
  const Tensor& tensor = decisions.setting.model.tensor(id);
  v1::ExplainedTensor message;
  message.set_name(tensor.name);
  message.set_kind(tensor_kind_name(tensor.kind));
  fill(message.mutable_shape(), tensor.shape);
  message.set_dtype(std::string(dtype_name(tensor.dtype)));
  message.set_layout(to_text(layout, matrix));
  if (tensor.kind == TensorKind::kParameter) {
    message.set_stored(to_text(decisions.choices.storage[id].placement.value, matrix));
  }
  return message;
}

v1::ExplainedOperator write_explained_operator(const Decisions& decisions, OperatorId id,
                                               PassSeconds kernels) {
  const Operator& op = decisions.setting.model.graph().operators[id];
  const OperatorLayouts& layouts = decisions.choices.operators[id];
  v1::ExplainedOperator message;
  message.set_name(op.name);
  message.set_kind(op.kind);
  for (int index = 0; index < count(op.inputs); ++index) {
    *message.add_inputs() = write_operand(decisions, op.inputs[index], layouts.inputs[index].value);
  }
  for (int index = 0; index < count(op.outputs); ++index) {
    *message.add_outputs() =
        write_operand(decisions, op.outputs[index], layouts.outputs[index].value);
  }
  message.set_forward_seconds(kernels.forward);
  message.set_backward_seconds(kernels.backward);
  return message;
}

v1::ExplainedCollective write_counted(const Setting& setting, const CountedCollective& counted) {
  const Collective& collective = counted.collective;
  v1::ExplainedCollective message;
  for (const TensorId id : collective.tensors) message.add_tensors(setting.model.tensor(id).name);
  if (message.tensors_size() > 0) message.set_tensor(message.tensors(0));
  message.set_op(setting.model.graph().operators[collective.op].name);
  message.set_in_pass(to_wire(kPasses, collective.pass));
  *message.mutable_step() = to_message(collective.step, setting.mesh.matrix);
  message.set_cause(collective.cause);
  message.set_overlaps(collective.account == Account::kBuckets);
  message.set_count(counted.count);
  message.set_seconds(collective.seconds);
  message.set_exposed_seconds(counted.exposed_seconds);
  if (collective.phase) message.set_phase(to_wire(kBucketPhases, *collective.phase));
  message.set_recomputed(collective.account == Account::kRecompute);
  return message;
}

v1::ExplainedBlock write_explained_block(const Breakdown& breakdown, const Decisions& decisions,
                                         int index) {
  const Model& model = decisions.setting.model;
  const Segment& segment = model.folded.segments[index];
  v1::ExplainedBlock message;
  message.set_name(breakdown.blocks[index].name);
  message.set_repeats(segment.repeats);
  fill(message.mutable_stages(), breakdown.blocks[index].stages);
  std::set<OperatorId> communicating;
  for (const CountedCollective& counted : breakdown.blocks[index].collectives) {
    *message.add_collectives() = write_counted(decisions.setting, counted);
    communicating.insert(counted.collective.op);
  }
  for (OperatorId op = segment.begin; op < segment.end; ++op) {
    if (model.rules[op].work.kernel == Kernel::kView && !communicating.contains(op)) continue;
    *message.add_operators() = write_explained_operator(decisions, op, breakdown.kernels[op]);
  }
  return message;
}

v1::Timeline::Turn write_turn(const TimedTurn& timed, const TurnShape& shape) {
  v1::Timeline::Turn message;
  message.set_stage(static_cast<int32_t>(timed.turn.stage));
  message.set_micro_batch_index(timed.turn.micro_batch);
  message.set_in_pass(timed.turn.is_forward ? v1::PASS_FORWARD : v1::PASS_BACKWARD);
  message.set_begin_seconds(timed.begin);
  message.set_end_seconds(timed.end);
  message.set_lead_seconds(shape.lead);
  message.set_trail_seconds(shape.trail);
  return message;
}

v1::Timeline::Held write_held(const HeldMemory& held) {
  v1::Timeline::Held message;
  message.set_seconds(held.seconds);
  *message.mutable_memory() = to_message(held.memory);
  return message;
}

}  // namespace

v1::Explanation to_message(const Breakdown& breakdown, const Decisions& decisions,
                           const std::stop_token& stop) {
  v1::Explanation message;
  for (const AxisTraffic& traffic : breakdown.traffic) {
    *message.add_traffic() = write_traffic(traffic, decisions.setting.mesh.matrix);
  }
  fill(message.mutable_positions(), breakdown.positions, write_position);
  for (int index = 0; index < count(breakdown.blocks); ++index) {
    throw_if_stopped(stop);
    *message.add_blocks() = write_explained_block(breakdown, decisions, index);
  }
  return message;
}

v1::Timeline to_message(const StepTimeline& timeline, int64_t micro_batches) {
  v1::Timeline message;
  for (const Track& track : timeline.tracks) {
    v1::Timeline::Track& written = *message.add_tracks();
    for (const TimedTurn& timed : track.turns) {
      *written.add_turns() =
          write_turn(timed, timeline.shapes[timed.turn.stage].of(timed.turn, micro_batches));
    }
    fill(written.mutable_held(), track.held, write_held);
    written.set_optimizer_begin_seconds(track.optimizer_begin);
    written.set_optimizer_end_seconds(track.optimizer_end);
  }
  message.set_seconds(timeline.seconds);
  message.set_skipped_micro_batches(timeline.skipped_micro_batches);
  return message;
}

}  // namespace shardplan
