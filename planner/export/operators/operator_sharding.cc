#include "planner/export/operators/operator_sharding.h"

#include <algorithm>

#include "base/text.h"
#include "planner/export/operators/mindspore.h"

namespace shardplan {
namespace {

void append_cuts(Cuts& cuts, const DeviceMatrix& matrix, AxisSet axes) {
  for (const AxisId axis : axes) cuts.push_back(cut_along(matrix, axis));
  normalize(cuts);
}

Shape block_counts(const Layout& layout, const DeviceMatrix& matrix) {
  Shape counts;
  for (const Cuts& cuts : layout.dims) counts.push_back(group_size(matrix, split_axes(cuts)));
  return counts;
}

bool is_in_blocks(const Placement& placement) {
  return std::ranges::none_of(placement.value.dims, [](const Cuts& cuts) {
    return std::ranges::any_of(cuts, &Cut::is_local);
  });
}

// Derives the operands of one operator from its arrangement.
class OperandSharder {
 public:
  OperandSharder(const SingleOperator& single, Arrangement arrangement)
      : single_(single),
        arrangement_(std::move(arrangement)),
        matrix_(unnamed_device_matrix(arrangement_.sizes)) {}

  const DeviceMatrix& matrix() const { return matrix_; }

  // Nothing unless every device gets one block of each operand.
  std::optional<OperatorLayouts> kernel_layouts() const {
    Strategy strategy;
    for (const FactorId leader : single_.leaders) {
      Cuts& cuts = strategy.factors.emplace_back();
      if (const auto axis = arrangement_.axes[leader]) append_cuts(cuts, matrix_, {*axis});
    }
    std::optional<OperatorLayouts> layouts = layouts_for(single_.rule, std::move(strategy));
    if (layouts && !std::ranges::all_of(layouts->outputs, is_in_blocks)) return std::nullopt;
    return layouts;
  }

  ShardedOperand input(int index, const Layout& layout) const {
    ShardedOperand operand = {layout, map_of(layout, single_.rule.inputs[index])};
    for (const auto& [input, dim, axis] : arrangement_.gathered) {
      if (input != index) continue;
      append_cuts(operand.layout.dims[dim], matrix_, {axis});
      operand.gathered = split_axes(operand.layout) - split_axes(layout);
      if (operand.map) (*operand.map)[dim] = from_right(axis);
    }
    return operand;
  }

  ShardedOperand output(int index, Layout layout, std::optional<int> scattered_dim) const {
    if (scattered_dim) append_cuts(layout.dims[*scattered_dim], matrix_, layout.pending);
    return {with_pending(layout, {}), map_of(layout, single_.rule.outputs[index])};
  }

 private:
  int64_t from_right(AxisId axis) const { return count(matrix_.axes) - 1 - axis; }

  // A dimension that is not split still names its factor's axis of size 1.
  std::optional<TensorMap> map_of(const Layout& layout, const Dims& dims) const {
    std::optional<TensorMap> map = tensor_map_of(layout, matrix_);
    if (!map) return map;
    for (int dim = 0; dim < count(dims); ++dim) {
      if (!layout.dims[dim].empty() || dims[dim].empty()) continue;
      const std::optional<AxisId> axis = arrangement_.axes[single_.leaders[dims[dim].back()]];
      if (axis) (*map)[dim] = from_right(*axis);
    }
    return map;
  }

  const SingleOperator& single_;
  Arrangement arrangement_;
  DeviceMatrix matrix_;
};

// The dimension, if any, that `wanted` splits further by the devices that share the sum.
std::optional<int> scattered_dim_for(const Call& call, const Layout& output,
                                     const DeviceMatrix& matrix, const Shape& wanted) {
  const Shape natural = block_counts(output, matrix);
  if (wanted == natural) return std::nullopt;
  std::string choices = shape_text(natural);
  for (int dim = 0; dim < count(natural) && !output.pending.empty(); ++dim) {
    Shape scattered = natural;
    scattered[dim] *= group_size(matrix, output.pending);
    if (scattered[dim] > call.outputs[0]->shape[dim]) continue;
    if (scattered == wanted) return dim;
    choices += " or " + shape_text(scattered);
  }
  call.fail("the out strategy is {}; with this strategy give {}", shape_text(wanted), choices);
}

// A maximum is a statistic that has the output's dimensions.
std::optional<ForwardReduction> take_final_statistic(const Rule& rule,
                                                     std::vector<Exchange>& exchanges) {
  const auto found = std::ranges::find_if(exchanges, [&](const Exchange& exchange) {
    return exchange.pass == Pass::kForward &&
           std::ranges::find(rule.statistics, exchange.statistic, &Statistic::name)->dims ==
               rule.outputs[0];
  });
  if (found == exchanges.end()) return std::nullopt;
  const ForwardReduction reduction = {.op = found->reduction, .axes = found->axes};
  exchanges.erase(found);
  return reduction;
}

RankSlice slice_on(const DeviceMatrix& matrix, Rank rank, const Shape& shape,
                   const ShardedOperand& operand) {
  const Coordinates device = coordinates_at(matrix, position_of(matrix, rank));
  RankSlice slice = {.mirror_group = replica_group(matrix, rank, with_pending(operand.layout, {}))};
  for (int dim = 0; dim < count(shape); ++dim) {
    slice.ranges.push_back(held_ranges(shape[dim], operand.layout.dims[dim], device).front());
  }
  if (!operand.gathered.empty()) slice.gather_group = group_along(matrix, rank, operand.gathered);
  return slice;
}

RankHalo halo_on(const Rule& rule, const OperatorSharding& sharding, Rank rank,
                 const Slide& slide) {
  const DeviceMatrix& matrix = sharding.matrix;
  const Cuts& cuts = sharding.kernel.strategy.factors[slide.input];
  const Dims& dims = rule.inputs[0];
  const int64_t position = shard_position(cuts, coordinates_at(matrix, position_of(matrix, rank)));
  const std::vector<Halo> halos = halos_of(
      {slide.window, rule.factors[slide.input].size, rule.factors[slide.output].size, cuts});
  return {.dim = static_cast<int>(std::ranges::find(dims, Dim{slide.input}) - dims.begin()),
          .position = position,
          .halo = halos[position],
          .line = group_along(matrix, rank, split_axes(cuts))};
}

}  // namespace

OperatorSharding shard_operator(const SingleOperator& single, const SplitCounts& strategy,
                                int64_t devices, const std::optional<Shape>& out_strategy) {
  const Call call = call_of(single);
  const Arrangement arrangement = arrange(single, strategy, devices);
  const OperandSharder sharder(single, arrangement);
  const std::optional<OperatorLayouts> kernel = sharder.kernel_layouts();
  if (!kernel) {
    call.fail(
        "under the rule {}, this strategy would give a device scattered pieces of an output; of "
        "the factors in brackets, split only the first, and evenly",
        to_text(single.rule));
  }
  OperatorSharding sharding = {.matrix = sharder.matrix(),
                               .repeats = arrangement.repeats,
                               .kernel = *kernel,
                               .statistics = exchanges_for(single.rule, kernel->strategy)};
  const Layout& result = kernel->outputs[0].value;
  const std::optional<int> scattered_dim =
      out_strategy ? scattered_dim_for(call, result, sharding.matrix, *out_strategy)
                   : arrangement.scattered_dim;
  for (int input = 0; input < count(single.inputs); ++input) {
    sharding.inputs.push_back(sharder.input(input, kernel->inputs[input].value));
  }
  for (int output = 0; output < count(single.outputs); ++output) {
    sharding.outputs.push_back(
        sharder.output(output, kernel->outputs[output].value, scattered_dim));
  }
  if (result.pending.empty()) {
    sharding.reduction = take_final_statistic(single.rule, sharding.statistics);
  } else {
    sharding.reduction = {.kind = scattered_dim ? StepKind::kReduceScatter : StepKind::kAllReduce,
                          .axes = result.pending};
  }
  if (single.rule.random) sharding.random_axes = split_axes(kernel->strategy);
  sharding.loss_divisor =
      group_size(sharding.matrix, replica_axes(sharding.matrix, sharding.outputs[0].layout));
  return sharding;
}

RankPart part_of(const SingleOperator& single, const OperatorSharding& sharding, Rank rank) {
  const DeviceMatrix& matrix = sharding.matrix;
  const Rule& rule = single.rule;
  RankPart part;
  for (int input = 0; input < count(single.inputs); ++input) {
    part.inputs.push_back(
        slice_on(matrix, rank, single.inputs[input].shape, sharding.inputs[input]));
  }
  for (int output = 0; output < count(single.outputs); ++output) {
    part.outputs.push_back(
        slice_on(matrix, rank, single.outputs[output].shape, sharding.outputs[output]));
  }
  std::vector<Range>& table = part.inputs[0].ranges;
  if (!single.manual_shards.empty()) {
    const Coordinates device = coordinates_at(matrix, position_of(matrix, rank));
    const ManualShard& shard =
        single.manual_shards[shard_position(sharding.inputs[0].layout.dims[0], device)];
    table[0] = shard.rows;
    part.index_offset = shard.index_offset;
  }
  for (int dim = 0; dim < count(table); ++dim) {
    for (const FactorId factor : rule.inputs[0][dim]) {
      if (rule.factors[factor].kind == FactorKind::kLookedUp) part.index_offset = table[dim].begin;
    }
  }
  for (const Slide& slide : rule.slides) part.halos.push_back(halo_on(rule, sharding, rank, slide));
  return part;
}

}  // namespace shardplan
