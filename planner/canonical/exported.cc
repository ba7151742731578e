// What an exporter to ONNX takes apart, because its opset lacks the operator.
#include <algorithm>
#include <numeric>

#include "planner/canonical/patterns.h"

namespace shardplan::rewriting {
namespace {

// The x of mean(x^2) + epsilon, along the last dimension.
Value match_mean_square(Value shifted) {
  const Value mean = shifted.inner("shift").input().inner("mean").along_last();
  if (!mean || !mean.call().flag("keep_dims")) return {};
  const Value square = mean.input();
  if (square.inner("mul") && square.input(0) == square.input(1)) return square.input();
  return square.inner("pow").with("exponent", 2).input();
}

bool swaps_last_two(Value transpose) {
  if (!transpose.by("transpose") || transpose.rank() < 2) return false;
  const Shape order = transpose.call().integers("order");
  for (int dim = 0; dim < transpose.rank() - 2; ++dim) {
    if (order[dim] != dim) return false;
  }
  return order.back() == transpose.rank() - 2;
}

// The root adds or multiplies by a vector, which becomes input `slot` of the operator before it.
void take_in_vector(Draft& draft, Value root, std::string_view kind, int slot) {
  for (const auto& [result, vector] : root.either_order()) {
    if (!result.inner(kind) || count(result.op().inputs) != slot) continue;
    if (vector.shape() != Shape{result.shape().back()} || vector.dtype() != result.dtype())
      continue;
    Formula formula = {result.op().kind, result.op().inputs, result.op().attributes};
    formula.inputs.push_back(vector.id());
    draft.replace(std::move(formula));
    return;
  }
}

}  // namespace

// 1 / sqrt(x)
void fuse_inverse_root(Draft& draft, Value root) {
  if (const Value x = root.by("pow").with("exponent", -1).input().inner("sqrt").input()) {
    draft.replace({"rsqrt", {x.id()}});
  }
}

// x / sqrt(mean(x^2) + epsilon)
void fuse_divided_norm(Draft& draft, Value root) {
  const Value shifted = root.by("div").input(1).inner("sqrt").input();
  const Value x = match_mean_square(shifted);
  if (!x || x != root.input(0) || !is_floating(x.dtype())) return;
  draft.replace({"rms_norm", {x.id()}, {{"epsilon", shifted.call().number("amount")}}});
}

// rms_norm(x - mean(x)), and then its weight and bias.
void fuse_layer_norm(Draft& draft, Value root) {
  const Value centred = root.by("rms_norm").input().inner("sub");
  const Value mean = centred.input(1).inner("mean").along_last();
  if (mean && mean.input() == centred.input(0) && mean.call().flag("keep_dims")) {
    Formula norm = {"layer_norm", root.op().inputs, root.op().attributes};
    norm.inputs[0] = mean.input().id();
    draft.replace(std::move(norm));
  }
  take_in_vector(draft, root.by("mul"), "layer_norm", 1);
  take_in_vector(draft, root.by("add"), "layer_norm", 2);
}

// A product with a bias added, or with a weight that is transposed for it.
void fuse_linear(Draft& draft, Value root) {
  take_in_vector(draft, root.by("add"), "linear", 2);
  if (!swaps_last_two(root.by("linear").input(1))) return;
  Formula linear = {"linear", root.op().inputs, {{"transposed", !root.call().flag("transposed")}}};
  linear.inputs[1] = root.input(1).input().id();
  draft.replace(std::move(linear));
}

// x * sigmoid(x)
void fuse_silu(Draft& draft, Value root) {
  for (const auto& [x, gate] : root.by("mul").either_order()) {
    if (!x || gate.inner("sigmoid").input() != x) continue;
    draft.replace({"silu", {x.id()}});
    return;
  }
}

// Keys are transposed with their batch and heads joined, which would keep heads from being split.
void unstack_transpose(Draft& draft, Value root) {
  const Value swapped = root.by("reshape").input().inner("transpose");
  const Value stacked = swapped.input().by("reshape");
  if (!stacked || !swaps_last_two(swapped) || root.rank() <= stacked.rank()) return;
  if (!std::equal(root.shape().end() - 2, root.shape().end(), swapped.shape().end() - 2)) return;
  Shape shape = root.shape();
  std::swap(shape.end()[-2], shape.end()[-1]);
  Shape order(root.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-2], order.end()[-1]);
  const Value apart = reshaped(draft, "unstacked", stacked, shape);
  draft.replace({"transpose", {apart.id()}, {{"order", order}}});
}

// The scale of the scores is put on the queries, the keys, or half on each.
void fuse_operand_scales(Draft& draft, Value root) {
  if (!root.by("attention") || !root.op().attributes.contains("scale")) return;
  const Value query = root.input(0).inner("scale");
  const Value key = root.input(1).inner("scale");
  const Value flipped_key =
      root.input(1).when(swaps_last_two(root.input(1))).input().inner("scale");
  if (!query && !key && !flipped_key) return;
  Formula attention = {"attention", root.op().inputs, root.op().attributes};
  double scale = root.call().number("scale");
  for (const Value& scaled : {query, key, flipped_key}) {
    if (scaled) scale *= scaled.call().number("factor");
  }
  attention.attributes["scale"] = scale;
  if (query) attention.inputs[0] = query.input().id();
  if (key) attention.inputs[1] = key.input().id();
  if (flipped_key) attention.inputs[1] = flipped(draft, "key", flipped_key.input()).id();
  draft.replace(std::move(attention));
}

}  // namespace shardplan::rewriting
