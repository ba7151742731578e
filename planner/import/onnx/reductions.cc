// Operators that combine the elements along some dimensions, and losses.
#include <algorithm>
#include <functional>
#include <numeric>

#include "base/errors.h"
#include "planner/import/onnx/step.h"

namespace shardplan::onnx_import {
namespace {

// Nothing if the node is to leave its input as it is.
std::optional<Shape> reduced_dims(const Step& step) {
  const int rank = step.input().rank();
  const Shape axes = step.list("axes", 1, Shape());
  if (rank == 0 || (axes.empty() && step.flag("noop_with_empty_axes"))) return std::nullopt;
  return axes.empty() ? dims_between(0, rank) : dims_among(axes, rank);
}

Shape reduced_shape(const Step& step, const Shape& dims, bool keeps) {
  Shape shape;
  for (int dim = 0; dim < step.input().rank(); ++dim) {
    const bool goes = std::ranges::count(dims, dim) > 0;
    if (!goes || keeps) shape.push_back(goes ? 1 : step.input().shape[dim]);
  }
  return shape;
}

// For a reduction that no kind stands for.
Value reduced_whole(const Step& step, const Shape& dims, DType dtype) {
  const Value kept = step.writer.along("onnx." + step.node.type, step.input(),
                                       reduced_shape(step, dims, true), dtype, dims);
  return step.writer.reshape(kept, reduced_shape(step, dims, step.flag("keepdims", true)));
}

// Of a whole shape, such as its product.
std::optional<double> folded_total(const std::string& type, const Elements& x) {
  if (type == "ReduceSum") return std::accumulate(x.begin(), x.end(), 0.0);
  if (type == "ReduceProd") return std::accumulate(x.begin(), x.end(), 1.0, std::multiplies());
  if (type == "ReduceMax" && !x.empty()) return std::ranges::max(x);
  if (type == "ReduceMin" && !x.empty()) return std::ranges::min(x);
  return std::nullopt;
}

Values lower_reduction(const Step& step) {
  const Value& x = step.input();
  const std::string& type = step.node.type;
  const std::optional<Shape> dims = reduced_dims(step);
  if (!dims) return {x};
  const bool keeps = step.flag("keepdims", true);
  const Shape shape = reduced_shape(step, *dims, keeps);
  if (x.elements && product(shape) == 1) {
    if (const auto total = folded_total(type, *x.elements))
      return {literal(shape, x.dtype, {*total})};
  }
  Writer& writer = step.writer;
  const auto reduce = [&](const char* kind, const Value& terms) {
    return writer.apply(kind, {terms}, {{"dims", *dims}, {"keep_dims", keeps}});
  };
  const auto of = [&](const char* kind, const Value& y) { return writer.apply(kind, {y}); };
  const auto squares = [&] { return reduce("sum", writer.apply("pow", {x}, {{"exponent", 2.0}})); };
  if (type == "ReduceSum") return {reduce("sum", x)};
  if (type == "ReduceMean") return {reduce("mean", x)};
  if (type == "ReduceMax") return {reduce("max", x)};
  if (type == "ReduceL1") return {reduce("sum", of("abs", x))};
  if (type == "ReduceL2") return {of("sqrt", squares())};
  if (type == "ReduceSumSquare") return {squares()};
  if (type == "ReduceLogSum") return {of("log", reduce("sum", x))};
  return {reduced_whole(step, *dims, x.dtype)};
}

Values lower_arg_extreme(const Step& step) {
  return {reduced_whole(step, {step.axis(0)}, DType::kInt64)};
}

Values lower_global_pool(const Step& step) {
  const Value& x = step.input_with_dims(0, 3);
  if (step.node.type == "GlobalAveragePool") return {step.writer.apply("global_avg_pool", {x})};
  return {
      step.writer.apply("max", {x}, {{"dims", dims_between(2, x.rank())}, {"keep_dims", true}})};
}

Values lower_cumulative_sum(const Step& step) {
  const Value& x = step.input();
  const int64_t dim = dim_among(to_integer(step.known_scalar(1)), x.rank());
  if (step.flag("exclusive") || step.flag("reverse")) {
    return {step.writer.along("onnx.CumSum", x, x.shape, x.dtype, {dim})};
  }
  return {step.writer.apply("cumsum", {x}, {{"dim", dim}})};
}

Values lower_top_k(const Step& step) {
  const bool largest = step.flag("largest", true);
  const auto signed_as_asked = [&](const Value& x) {
    return largest ? x : step.writer.apply("neg", {x});
  };
  const int64_t k = step.has(1) ? to_integer(step.known_scalar(1)) : step.integer("k");
  const Values top = step.writer.apply_many("top_k", {signed_as_asked(step.input())},
                                            {{"k", k}, {"dim", int64_t{step.axis(-1)}}},
                                            {std::nullopt, std::nullopt});
  return {signed_as_asked(top[0]), top[1]};
}

// The classes come second. Logarithms of probabilities are logits too, so both losses are one.
Values lower_loss(const Step& step) {
  const Value& scores = step.input_with_dims(0, 2);
  if (step.has(2)) refuse("a loss with weights for its classes is not supported");
  Shape order = dims_between(0, scores.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  Attributes attributes = {{"reduction", step.text("reduction", "mean")}};
  if (step.attributes.contains("ignore_index")) {
    attributes["ignore_index"] = step.integer("ignore_index");
  }
  return {step.writer.apply("cross_entropy", {step.writer.transpose(scores, order), step.input(1)},
                            attributes)};
}

}  // namespace

Lowerings reduction_lowerings() {
  Lowerings all = {{"ArgMax", lower_arg_extreme},
                   {"ArgMin", lower_arg_extreme},
                   {"GlobalAveragePool", lower_global_pool},
                   {"GlobalMaxPool", lower_global_pool},
                   {"CumSum", lower_cumulative_sum},
                   {"TopK", lower_top_k},
                   {"SoftmaxCrossEntropyLoss", lower_loss},
                   {"NegativeLogLikelihoodLoss", lower_loss}};
  for (const std::string what :
       {"L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"}) {
    all.emplace("Reduce" + what, lower_reduction);
  }
  return all;
}

}  // namespace shardplan::onnx_import
