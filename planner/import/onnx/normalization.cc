// Norms and softmaxes.
#include "base/errors.h"
#include "planner/import/onnx/step.h"

namespace shardplan::onnx_import {
namespace {

Attributes epsilon_of(const Step& step) { return {{"epsilon", step.number("epsilon", 1e-5)}}; }

// With the dimensions from `dim` on as one.
Value as_rows(const Step& step, const Value& x, int dim) {
  Shape shape(x.shape.begin(), x.shape.begin() + dim);
  shape.push_back(product(std::span(x.shape).subspan(dim)));
  return step.writer.reshape(x, shape);
}

// A weight or bias that only broadcasts to the rows is applied after the norm.
Values lower_row_norm(const Step& step) {
  const Value& x = step.input();
  const int dim = step.axis(-1);
  const Shape features(x.shape.begin() + dim, x.shape.end());
  Values operands = {as_rows(step, x, dim)};
  for (int index = 1; step.has(index) && step.input(index).shape == features; ++index) {
    operands.push_back(as_rows(step, step.input(index), 0));
  }
  const char* const kind = step.node.type == "LayerNormalization" ? "layer_norm" : "rms_norm";
  Value y = step.writer.reshape(step.writer.apply(kind, operands, epsilon_of(step)), x.shape);
  for (int index = count(operands); step.has(index); ++index) {
    y = step.writer.apply(index == 1 ? "mul" : "add", {y, step.input(index)});
  }
  return {y};
}

// As in training, whichever mode it was exported in: the running averages are not read.
Values lower_batch_norm(const Step& step) {
  return {step.writer.apply("batch_norm", {step.input(0), step.input(1), step.input(2)},
                            epsilon_of(step))};
}

// The weight and bias are by channel, or before opset 21 by group.
Values lower_group_norm(const Step& step) {
  Writer& writer = step.writer;
  const Value& x = step.input_with_dims(0, 2);
  const int64_t groups = step.integer("num_groups", x.shape[1]);
  if (groups < 1 || x.shape[1] % groups != 0)
    refuse("{} groups do not divide its channels", groups);
  const Value rows =
      writer.reshape(x, {x.shape[0], groups, product(x.shape) / x.shape[0] / groups});
  Value y = writer.apply("layer_norm", {rows}, epsilon_of(step));
  if (step.input(1).shape == Shape{x.shape[1]}) y = writer.reshape(y, x.shape);
  Shape spread(y.rank() - 1, 1);
  spread[0] = y.shape[1];
  y = writer.apply("mul", {y, writer.reshape(step.input(1), spread)});
  y = writer.apply("add", {y, writer.reshape(step.input(2), spread)});
  return {writer.reshape(y, x.shape)};
}

// Before opset 13 it spans all the dimensions from the axis on.
Values lower_softmax(const Step& step) {
  constexpr int64_t kOneAxisSince = 13;
  const Value& x = step.input();
  const bool is_old = step.opset < kOneAxisSince;
  const int dim = step.axis(is_old ? 1 : -1);
  const char* const kind = step.node.type == "Softmax" ? "softmax" : "log_softmax";
  const Value y =
      step.writer.apply(kind, {is_old ? as_rows(step, x, dim) : x}, {{"dim", int64_t{dim}}});
  return {step.writer.reshape(y, x.shape)};
}

// Across the channels, or along the axis.
Values lower_other_norm(const Step& step) {
  const Value& x = step.input();
  const int dim = step.axis(step.node.type == "LRN" ? 1 : -1);
  return {step.writer.along("onnx." + step.node.type, x, x.shape, x.dtype, {dim})};
}

}  // namespace

Lowerings normalization_lowerings() {
  return {{"LayerNormalization", lower_row_norm},
          {"RMSNormalization", lower_row_norm},
          {"SimplifiedLayerNormalization", lower_row_norm},
          {"BatchNormalization", lower_batch_norm},
          {"GroupNormalization", lower_group_norm},
          {"InstanceNormalization", lower_group_norm},
          {"Softmax", lower_softmax},
          {"LogSoftmax", lower_softmax},
          {"LRN", lower_other_norm},
          {"LpNormalization", lower_other_norm}};
}

}  // namespace shardplan::onnx_import
