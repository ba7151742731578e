#include "server/estimate_messages.h"

#include "server/enums.h"
#include "server/wire.h"

namespace shardplan {

v1::Degrees to_message(const Degrees& degrees) {
  v1::Degrees message;
  message.set_dp(degrees.dp);
  message.set_tp(degrees.tp);
  message.set_cp(degrees.cp);
  message.set_ep(degrees.ep);
  message.set_pp(degrees.pp);
  message.set_virtual_stages(degrees.virtual_stages);
  message.set_micro_batch(degrees.micro_batch);
  message.set_shard_degree(degrees.shard_degree);
  if (degrees.zero) message.set_zero(*degrees.zero);
  message.set_sequence_parallel(degrees.sequence_parallel);
  if (degrees.recompute) message.set_recompute(to_wire(kRecomputes, *degrees.recompute));
  return message;
}

v1::TimeBreakdown to_message(const TimeBreakdown& time) {
  v1::TimeBreakdown message;
  message.set_compute(time.compute);
  message.set_recompute(time.recompute);
  message.set_activation_traffic(time.activation_traffic);
  message.set_parameter_traffic(time.parameter_traffic);
  message.set_optimizer(time.optimizer);
  message.set_hidden_traffic(time.hidden_traffic);
  message.set_bubble(time.bubble);
  return message;
}

v1::MemoryBreakdown to_message(const MemoryBreakdown& memory) {
  v1::MemoryBreakdown message;
  message.set_weights(memory.weights);
  message.set_gradients(memory.gradients);
  message.set_optimizer_state(memory.optimizer_state);
  message.set_activations(memory.activations);
  message.set_gathered_weights(memory.gathered_weights);
  message.set_logits(memory.logits);
  message.set_workspace(memory.workspace);
  return message;
}

v1::Estimate to_message(const Estimate& estimate) {
  v1::Estimate message;
  message.set_step_seconds(estimate.step_seconds);
  message.set_peak_memory_bytes(estimate.peak_memory_bytes);
  message.set_memory_limit_bytes(estimate.memory_limit_bytes);
  message.set_fits(estimate.fits());
  message.set_mfu(estimate.mfu);
  *message.mutable_time() = to_message(estimate.time);
  *message.mutable_memory() = to_message(estimate.memory);
  return message;
}

}  // namespace shardplan
