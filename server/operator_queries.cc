#include "server/operator_queries.h"

#include <algorithm>

#include "planner/cost/presets.h"
#include "planner/export/operators/mindspore.h"
#include "planner/export/operators/operator_costs.h"
#include "server/enums.h"
#include "server/graph_messages.h"
#include "server/halo_messages.h"
#include "server/plan_messages.h"
#include "server/sources.h"
#include "server/wire.h"

namespace shardplan {
namespace {

constexpr int kUsualCandidateLimit = 100;

Shape read_per_dimension(const v1::PerDimension& message) { return to_vector(message.values()); }

v1::PerDimension write_per_dimension(const Shape& values) {
  v1::PerDimension message;
  fill(message.mutable_values(), values);
  return message;
}

Cluster stage_cluster(const v1::OperatorRequest& request, std::vector<std::string>& warnings) {
  if (request.has_cluster()) return read_cluster(request.cluster(), request.devices(), warnings);
  Cluster node = find_preset("h100");
  node.devices_per_node = request.devices();
  return node;
}

v1::OperatorCost write_cost(const OperatorCost& cost) {
  v1::OperatorCost message;
  message.set_compute_seconds(cost.compute_seconds);
  message.set_traffic_seconds(cost.traffic_seconds);
  message.set_memory_bytes(cost.memory_bytes);
  return message;
}

v1::Candidate write_candidate(const PricedStrategy& priced) {
  v1::Candidate message;
  fill(message.mutable_strategy(), priced.strategy, write_per_dimension);
  fill(message.mutable_device_matrix(), priced.matrix.axes, std::mem_fn(&Axis::size));
  message.set_repeated_calculation(priced.repeats);
  *message.mutable_cost() = write_cost(priced.cost);
  return message;
}

v1::OperatorResponse write_candidates(ValidStrategies valid, int limit) {
  v1::OperatorResponse response;
  response.set_candidate_count(count(valid.strategies));
  response.set_capped(valid.capped);
  valid.strategies.resize(std::min(count(valid.strategies), limit));
  fill(response.mutable_candidates(), valid.strategies, write_candidate);
  return response;
}

v1::OperandSlice write_operand(const Tensor& tensor, const ShardedOperand& operand,
                               const RankSlice& slice, const DeviceMatrix& matrix) {
  v1::OperandSlice message;
  fill(message.mutable_shape(), tensor.shape);
  message.set_layout(to_text(operand.layout, matrix));
  if (operand.map) fill(message.mutable_tensor_map(), *operand.map);
  for (const Range range : slice.ranges) {
    message.add_slice_shape(range.length());
    message.add_slice_offsets(range.begin);
  }
  fill(message.mutable_mirror_group(), slice.mirror_group);
  fill(message.mutable_gather_group(), slice.gather_group);
  return message;
}

v1::Halo write_rank_halo(const RankHalo& own) {
  v1::Halo message = to_message(own.halo, own.dim, own.position);
  for (auto* transfers : {message.mutable_receives(), message.mutable_sends()}) {
    for (v1::HaloTransfer& transfer : *transfers) transfer.set_rank(own.line[transfer.position()]);
  }
  return message;
}

void write_collectives(const OperatorSharding& sharding, Rank rank,
                       v1::OperatorResponse& response) {
  const DeviceMatrix& matrix = sharding.matrix;
  if (const std::optional<ForwardReduction>& reduction = sharding.reduction) {
    v1::ForwardReduction& message = *response.mutable_reduction();
    message.set_kind(to_wire(kStepKinds, reduction->kind));
    message.set_op(to_wire(kReductions, reduction->op));
    fill(message.mutable_ranks(), group_along(matrix, rank, reduction->axes));
    fill(message.mutable_axes(), axis_names(matrix, reduction->axes));
  }
  for (const Exchange& exchange : sharding.statistics) {
    v1::StatisticGroup& message = *response.add_statistics();
    *message.mutable_exchange() = to_message(exchange, matrix);
    fill(message.mutable_ranks(), group_along(matrix, rank, exchange.axes));
  }
}

v1::OperatorResponse write_sharding(const SingleOperator& single, const OperatorSharding& sharding,
                                    Rank rank) {
  const DeviceMatrix& matrix = sharding.matrix;
  const RankPart part = part_of(single, sharding, rank);
  v1::OperatorResponse response;
  fill(response.mutable_device_matrix(), matrix.axes, std::mem_fn(&Axis::size));
  response.set_repeated_calculation(sharding.repeats);
  for (int i = 0; i < count(single.inputs); ++i) {
    *response.add_inputs() =
        write_operand(single.inputs[i], sharding.inputs[i], part.inputs[i], matrix);
  }
  for (int i = 0; i < count(single.outputs); ++i) {
    *response.add_outputs() =
        write_operand(single.outputs[i], sharding.outputs[i], part.outputs[i], matrix);
  }
  write_collectives(sharding, rank, response);
  response.set_loss_divisor(sharding.loss_divisor);
  response.set_index_offset(part.index_offset);
  fill(response.mutable_halos(), part.halos, write_rank_halo);
  fill(response.mutable_random_axes(), axis_names(matrix, sharding.random_axes));
  return response;
}

v1::OperatorResponse answer_strategy(const v1::OperatorRequest& request,
                                     const SingleOperator& single, const Cluster& cluster) {
  std::optional<Shape> out_strategy;
  if (request.has_out_strategy()) out_strategy = read_per_dimension(request.out_strategy());
  const OperatorSharding sharding = shard_operator(
      single, to_vector(request.strategy(), read_per_dimension), request.devices(), out_strategy);
  v1::OperatorResponse response = write_sharding(single, sharding, request.rank());
  *response.mutable_cost() = write_cost(operator_cost(single, sharding, cluster));
  return response;
}

void check_operator_request(const v1::OperatorRequest& request) {
  if (request.devices() < 1 || request.devices() > kMaxDevices) {
    refuse("devices (--devices) is {}; give 1 to {}", request.devices(), kMaxDevices);
  }
  if (request.limit() < 0) refuse("limit (--limit) must be 0 or more, not {}", request.limit());
  if (request.has_out_strategy() && request.strategy().empty()) {
    refuse("out_strategy (--out-strategy) needs a strategy (--strategy)");
  }
}

}  // namespace

v1::OperatorResponse answer_operator(const v1::OperatorRequest& request,
                                     const std::stop_token& stop) {
  check_operator_request(request);
  std::vector<std::string> warnings;
  const Cluster cluster = stage_cluster(request, warnings);
  const SingleOperator single =
      single_operator({.name = request.kind(),
                       .shapes = to_vector(request.shapes(), read_per_dimension),
                       .attributes = read_attributes(request.attributes()),
                       .dtype = read_precision(request.precision())});
  v1::OperatorResponse response =
      request.strategy().empty()
          ? write_candidates(valid_strategies(single, request.devices(), cluster, stop),
                             request.limit() == 0 ? kUsualCandidateLimit : request.limit())
          : answer_strategy(request, single, cluster);
  response.set_rule(to_text(single.rule));
  fill(response.mutable_warnings(), warnings);
  return response;
}

}  // namespace shardplan
