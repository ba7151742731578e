#include "server/reshard_queries.h"

#include <algorithm>

#include "base/text.h"
#include "base/within.h"
#include "device_matrix/redistribution.h"
#include "device_matrix/tensor_map.h"
#include "planner/export/operators/operator_costs.h"
#include "server/enums.h"
#include "server/plan_messages.h"
#include "server/sources.h"
#include "server/wire.h"

namespace shardplan {
namespace {

Shape read_whole_shape(const v1::ShardedTensor& message) {
  if (!message.has_shape()) refuse("give a shape (--shape)");
  Shape shape = to_vector(message.shape().lengths());
  if (count(shape) > kMaxTensorDims ||
      std::ranges::any_of(shape, [](int64_t length) { return length < 1; }) ||
      product(shape) > kMaxTensorElements) {
    refuse("the shape is {}; give at most {} positive lengths, and at most {} elements",
           shape_text(shape), kMaxTensorDims, kMaxTensorElements);
  }
  return shape;
}

ShardedTensor read_sharded(const v1::ShardedTensor& message) {
  ShardedTensor tensor = {read_matrix_source(message.device_matrix()), read_whole_shape(message)};
  if (!message.has_layout() && !message.has_tensor_map()) refuse("give a layout or a tensor map");
  tensor.layout =
      message.has_layout()
          ? parse_layout(message.layout(), tensor.matrix)
          : layout_from_tensor_map(to_vector(message.tensor_map().entries()), tensor.matrix);
  check_layout(tensor.layout, tensor.shape, tensor.matrix);
  return tensor;
}

// With the source's values for whatever it leaves out.
v1::ShardedTensor completed_target(const v1::ReshardRequest& request) {
  v1::ShardedTensor target = request.target();
  const v1::MatrixSource& source = request.source().device_matrix();
  v1::MatrixSource& matrix = *target.mutable_device_matrix();
  if (matrix.sizes().empty() && matrix.mesh().empty()) {
    *matrix.mutable_sizes() = source.sizes();
    matrix.set_mesh(source.mesh());
  }
  if (matrix.devices().empty()) *matrix.mutable_devices() = source.devices();
  if (!target.has_shape()) *target.mutable_shape() = request.source().shape();
  return target;
}

PriceOnMatrix read_price(const v1::ReshardRequest& request, int64_t devices,
                         std::vector<std::string>& warnings) {
  if (!request.has_cluster()) return price_by_volume;
  return [cluster = read_cluster(request.cluster(), devices, warnings)](
             const DeviceMatrix& matrix) { return price_by_links(matrix, cluster); };
}

v1::StepKind leg_kind(const Leg& leg) {
  if (leg.kind == LegKind::kReshape) return v1::STEP_KIND_RESHAPE;
  if (leg.kind == LegKind::kFetch && is_collective(leg.step.kind)) {
    return v1::STEP_KIND_UNEVEN_ALL_TO_ALL;
  }
  return to_wire(kStepKinds, leg.step.kind);
}

// The leg starts on `matrix`, and ends on `end_matrix`.
v1::ReshardStep write_leg(const Leg& leg, const DeviceMatrix& matrix,
                          const DeviceMatrix& end_matrix, std::optional<Rank> rank) {
  const Step& step = leg.step;
  v1::ReshardStep message;
  message.set_kind(leg_kind(leg));
  fill(message.mutable_axes(), axis_names(matrix, step.axes));
  message.set_from_layout(to_text(step.from, matrix));
  message.set_to_layout(to_text(step.to, end_matrix));
  fill(message.mutable_from_shape(), leg.from_shape);
  fill(message.mutable_to_shape(), leg.to_shape);
  message.set_bytes(step.bytes);
  message.set_to_target_matrix(leg.ends_on_target());
  if (!rank) return message;
  if (is_collective(step.kind))
    fill(message.mutable_ranks(), group_along(matrix, *rank, step.axes));
  const Coordinates device = coordinates_at(end_matrix, position_of(end_matrix, *rank));
  fill(message.mutable_slice_shape(), shard_shape(leg.to_shape, step.to, device));
  return message;
}

}  // namespace

v1::ReshardResponse answer_reshard(const v1::ReshardRequest& request) {
  const ShardedTensor from = within("source", [&] { return read_sharded(request.source()); });
  const ShardedTensor to =
      within("target", [&] { return read_sharded(completed_target(request)); });
  std::optional<Rank> rank;
  if (request.has_rank()) rank = rank_at(from.matrix, position_of(from.matrix, request.rank()));
  std::vector<std::string> warnings;
  const Redistribution route =
      plan_redistribution(from, to, element_bytes(read_precision(request.precision())),
                          read_price(request, device_count(from.matrix), warnings));
  v1::ReshardResponse response;
  *response.mutable_device_matrix() = to_message(route.matrix);
  for (const Leg& leg : route.legs) {
    *response.add_steps() =
        write_leg(leg, route.matrix, leg.ends_on_target() ? to.matrix : route.matrix, rank);
  }
  response.set_peak_elements(route.peak_elements);
  if (request.has_cluster()) response.set_seconds(route.cost);
  fill(response.mutable_warnings(), warnings);
  return response;
}

}  // namespace shardplan
