// The adapter's device matrices: which factors get an axis, and in what order.
#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "planner/export/operators/mindspore.h"

namespace shardplan {
namespace {

struct AxisOrder {
  std::vector<FactorId> factors;  // leaders, each once
  bool repeats_first = false;
  std::optional<int> scattered_dim;
};

// The leaders of the operands' factors, as they first appear.
std::vector<FactorId> leaders_in(const SingleOperator& single, const std::vector<Dims>& operands) {
  std::vector<FactorId> leaders;
  for (const Dims& dims : operands) {
    for (const Dim& dim : dims) {
      for (const FactorId factor : dim) {
        const FactorId leader = single.leaders[factor];
        if (std::ranges::count(leaders, leader) == 0) leaders.push_back(leader);
      }
    }
  }
  return leaders;
}

// MindSpore has an axis for a dimension whether or not it is split, except for such as a kernel's.
// A dimension's last factor stands for it.
bool has_axis_unsplit(const Rule& rule, FactorId factor) {
  const auto ends_a_dim = [&](const Dims& dims) {
    return std::ranges::any_of(
        dims, [&](const Dim& dim) { return !dim.empty() && dim.back() == factor; });
  };
  if (rule.factors[factor].kind == FactorKind::kWhole) return ends_a_dim(rule.inputs[0]);
  return std::ranges::any_of(rule.inputs, ends_a_dim) || ends_a_dim(rule.outputs[0]);
}

// Rules number their factors in MindSpore's order, [batch..., m, k, n] for a MatMul, except that
// two kinds go by their inputs: a Conv2D has [n, i, h, w, o].
AxisOrder usual_order(const SingleOperator& single, const FactorCounts& counts) {
  std::vector<Dims> operands = single.rule.inputs;
  operands.push_back(single.rule.outputs[0]);
  std::vector<FactorId> factors = leaders_in(single, operands);
  if (single.op.kind != "conv" && single.op.kind != "split") std::ranges::sort(factors);
  std::erase_if(factors, [&](FactorId factor) {
    return counts[factor] == 1 && !has_axis_unsplit(single.rule, factor);
  });
  return {factors};
}

// The table's axes, after those of any other index dimensions that are split.
AxisOrder manual_order(const SingleOperator& single, const FactorCounts& counts) {
  const std::vector<FactorId> table = leaders_in(single, {single.rule.inputs[0]});
  if (counts[table.front()] != count(single.manual_shards)) {
    call_of(single).fail(
        "manual_split has {0} counts, but the strategy splits the rows {1} ways; split them and "
        "the indices' last dimension {0} ways",
        single.manual_shards.size(), counts[table.front()]);
  }
  std::vector<FactorId> factors = leaders_in(single, {single.rule.inputs[1]});
  std::erase_if(factors, [&](FactorId id) { return counts[id] == 1 || id == table.front(); });
  factors.insert(factors.end(), table.begin(), table.end());
  return {factors};
}

// Gather's modes, as docs/mindspore.md lists them.
AxisOrder gather_order(const SingleOperator& single, const FactorCounts& counts) {
  if (!single.manual_shards.empty()) return manual_order(single, counts);
  const Rule& rule = single.rule;
  const auto is_whole = [&](FactorId factor) { return counts[factor] == 1; };
  const auto looked_up = static_cast<FactorId>(
      std::ranges::find(rule.factors, FactorKind::kLookedUp, &Factor::kind) - rule.factors.begin());
  AxisOrder order = usual_order(single, counts);
  if (is_whole(looked_up)) return order;
  if (!std::ranges::all_of(leaders_in(single, {rule.inputs[1]}), is_whole)) {
    std::erase_if(order.factors, is_whole);
    return order;
  }
  order = {.factors = leaders_in(single, {rule.inputs[0]}), .repeats_first = true};
  if (!rule.outputs[0].empty()) {
    const int64_t blocks = counts[looked_up] * counts[rule.outputs[0].front().front()];
    if (single.outputs[0].shape.front() % blocks == 0) order.scattered_dim = 0;
  }
  return order;
}

Arrangement arranged_in(const AxisOrder& order, const FactorCounts& counts, int64_t devices) {
  Arrangement arrangement = {.axes = std::vector<std::optional<AxisId>>(counts.size()),
                             .repeats = devices / product(counts),
                             .scattered_dim = order.scattered_dim};
  std::vector<int64_t>& sizes = arrangement.sizes;
  const bool repeated = arrangement.repeats > 1 || order.factors.empty();
  if (repeated && order.repeats_first) sizes.push_back(arrangement.repeats);
  for (const FactorId factor : order.factors) {
    arrangement.axes[factor] = count(sizes);
    sizes.push_back(counts[factor]);
  }
  if (repeated && !order.repeats_first) sizes.push_back(arrangement.repeats);
  return arrangement;
}

// Both inputs of a MatMul arrive as tiles of one grid, as its output leaves. A device gathers its
// row of the first and its column of the second.
Arrangement tiled_product(const SingleOperator& single, const Shape& grid) {
  const Dims& output = single.rule.outputs[0];
  Arrangement arrangement = {
      .sizes = grid,
      .axes = std::vector<std::optional<AxisId>>(single.leaders.size()),
      .gathered = {{.input = 0, .dim = 1, .axis = 1}, {.input = 1, .dim = 0, .axis = 0}}};
  arrangement.axes[output[0].front()] = 0;
  arrangement.axes[output[1].front()] = 1;
  return arrangement;
}

}  // namespace

Arrangement arrange(const SingleOperator& single, const SplitCounts& strategy, int64_t devices) {
  if (std::ranges::count(exceptional_strategies(single, devices), strategy) > 0) {
    return tiled_product(single, strategy.front());
  }
  const FactorCounts counts = factor_counts(single, strategy, devices);
  const auto order = single.op.kind == "gather" ? gather_order : usual_order;
  return arranged_in(order(single, counts), counts, devices);
}

std::vector<SplitCounts> exceptional_strategies(const SingleOperator& single, int64_t devices) {
  const Call call = call_of(single);
  if (single.op.kind != "matmul" || count(single.outputs[0].shape) != 2 ||
      call.flag("transpose_a") || call.flag("transpose_b")) {
    return {};
  }
  std::vector<SplitCounts> strategies;
  for (const int64_t rows : divisors(devices)) {
    const Shape grid = {rows, devices / rows};
    const auto fits = [&](const Tensor& input) {
      return grid[0] <= input.shape[0] && grid[1] <= input.shape[1];
    };
    if (std::ranges::all_of(single.inputs, fits)) strategies.push_back({grid, grid});
  }
  return strategies;
}

}  // namespace shardplan
