// Convolution, pooling, padding and resizing.
#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "planner/import/onnx/step.h"

namespace shardplan::onnx_import {
namespace {

constexpr int64_t kLongestReach = int64_t{1} << 24;

// An entry for each spatial dimension.
struct Sliding {
  Shape kernel;
  Shape stride;
  Shape dilation;
  Shape before;
  Shape after;

  int64_t span(int dim) const { return ((kernel[dim] - 1) * dilation[dim]) + 1; }
};

Shape window_list(const Step& step, std::string_view name, const Shape& fallback, int64_t least) {
  Shape values = step.integers(name, fallback);
  const auto fits = [&](int64_t value) { return value >= least && value <= kLongestReach; };
  if (values.size() != fallback.size() || !std::ranges::all_of(values, fits)) {
    refuse("the attribute {} needs {} values from {} to {}", name, fallback.size(), least,
           kLongestReach);
  }
  return values;
}

Sliding written_sliding(const Step& step, const Shape& kernel) {
  const Shape ones(kernel.size(), 1);
  const Shape pads = window_list(step, "pads", Shape(2 * kernel.size()), 0);
  const auto middle = pads.begin() + count(kernel);
  return {window_list(step, "kernel_shape", kernel, 1),
          window_list(step, "strides", ones, 1),
          window_list(step, "dilations", ones, 1),
          {pads.begin(), middle},
          {middle, pads.end()}};
}

// With the padding that `auto_pad` and `ceil_mode` imply.
Attributes window_attributes(const Step& step, Sliding sliding) {
  const std::string mode = step.text("auto_pad", "NOTSET");
  for (int dim = 0; dim < count(sliding.kernel); ++dim) {
    const int64_t length = step.input().shape[dim + 2];
    const int64_t stride = sliding.stride[dim];
    int64_t& before = sliding.before[dim];
    int64_t& after = sliding.after[dim];
    const auto padding_for = [&](int64_t outputs) {
      return std::max<int64_t>(((outputs - 1) * stride) + sliding.span(dim) - length, 0);
    };
    if (mode.starts_with("SAME")) {
      const int64_t total = padding_for(ceil_div(length, stride));
      before = mode == "SAME_UPPER" ? total / 2 : total - (total / 2);
      after = total - before;
    } else if (step.flag("ceil_mode")) {
      const int64_t outputs = ceil_div(before + length + after - sliding.span(dim), stride) + 1;
      const int64_t starting_inside = ceil_div(before + length, stride);
      after = std::max<int64_t>(padding_for(std::min(outputs, starting_inside)) - before, 0);
    }
  }
  return {{"stride", sliding.stride},
          {"dilation", sliding.dilation},
          {"padding", sliding.before},
          {"padding_after", sliding.after}};
}

Shape kernel_of_weight(const Step& step) {
  const int rank = step.input_with_dims(0, 3).rank();
  const Shape& weight = step.input_with_dims(1, rank, rank).shape;
  return {weight.begin() + 2, weight.end()};
}

Values lower_conv(const Step& step) {
  Attributes attributes = window_attributes(step, written_sliding(step, kernel_of_weight(step)));
  attributes["groups"] = step.integer("group", 1);
  return {step.writer.apply("conv", step.given_inputs(), attributes)};
}

Shape lengths_after_transposed_conv(const Step& step, const Sliding& sliding) {
  const int dims = count(sliding.kernel);
  const Shape extra = window_list(step, "output_padding", Shape(dims), 0);
  const bool is_same = step.text("auto_pad", "NOTSET").starts_with("SAME");
  Shape lengths(dims);
  for (int dim = 0; dim < dims; ++dim) {
    lengths[dim] = checked_multiply(step.input().shape[dim + 2], sliding.stride[dim]);
    if (is_same) continue;
    lengths[dim] = checked_add(lengths[dim], sliding.span(dim) - sliding.stride[dim] + extra[dim] -
                                                 sliding.before[dim] - sliding.after[dim]);
  }
  return window_list(step, "output_shape", lengths, 1);
}

// A product gives each position its patch of the output. Adding up the patches needs all positions.
Values lower_conv_transpose(const Step& step) {
  Writer& writer = step.writer;
  const Shape kernel = kernel_of_weight(step);
  const Value& x = step.input(0);
  const Value& weight = step.input(1);
  const int64_t groups = step.integer("group", 1);
  if (groups < 1 || x.shape[1] % groups != 0)
    refuse("{} groups do not divide its channels", groups);
  const int64_t in = x.shape[1] / groups;
  const int64_t patch = product(kernel);
  const int64_t positions = product(std::span(x.shape).subspan(2));
  const Value patches = writer.apply("matmul",
                                     {writer.reshape(weight, {groups, in, weight.shape[1] * patch}),
                                      writer.reshape(x, {x.shape[0], groups, in, positions})},
                                     {{"transpose_a", true}});
  Shape shape = {x.shape[0], groups * weight.shape[1]};
  const Value by_channel = writer.reshape(patches, {shape[0], shape[1], patch, positions});
  for (const int64_t length : lengths_after_transposed_conv(step, written_sliding(step, kernel))) {
    shape.push_back(length);
  }
  std::vector<int> sources = {0, 1};
  sources.resize(shape.size(), Writer::kWhole);
  const Value result = writer.mapped("onnx.Col2Im", by_channel, shape, x.dtype, sources);
  if (!step.has(2)) return {result};
  Shape per_channel(shape.size() - 1, 1);
  per_channel[0] = shape[1];
  return {writer.apply("add", {result, writer.reshape(step.input(2), per_channel)})};
}

Values lower_pool(const Step& step) {
  const Value& x = step.input_with_dims(0, 3);
  const Sliding sliding = written_sliding(step, Shape(x.rank() - 2));
  Attributes attributes = window_attributes(step, sliding);
  attributes["kernel"] = sliding.kernel;
  if (step.node.type == "MaxPool") return {step.writer.apply("max_pool", {x}, attributes)};
  if (std::ranges::max(sliding.dilation) > 1) refuse("an average with dilation is not supported");
  attributes.erase("dilation");
  return {step.writer.apply("avg_pool", {x}, attributes)};
}

Shape changed_dims(const Shape& from, const Shape& to) {
  Shape dims = dims_between(0, count(from));
  std::erase_if(dims, [&](int64_t dim) { return from[dim] == to[dim]; });
  return dims;
}

// Negative padding crops.
Values lower_pad(const Step& step) {
  Value x = step.input();
  const Shape dims = dims_among(step.list("axes", 3, dims_between(0, x.rank())), x.rank());
  const Shape pads = step.list("pads", 1);
  if (pads.size() != 2 * dims.size())
    refuse("it needs {} pads, not {}", 2 * dims.size(), pads.size());
  Shape before(x.rank());
  Shape after(x.rank());
  Shape shape = x.shape;
  for (int index = 0; index < count(dims); ++index) {
    const int dim = static_cast<int>(dims[index]);
    const int64_t last = pads[index + count(dims)];
    before[dim] = std::max<int64_t>(pads[index], 0);
    after[dim] = std::max<int64_t>(last, 0);
    x = step.writer.slice(x, dim, before[dim] - pads[index], shape[dim] + last - after[dim]);
    shape[dim] = before[dim] + x.shape[dim] + after[dim];
  }
  if (shape == x.shape) return {x};
  const double value = step.has(2) ? step.input(2).scalar().value_or(0) : step.number("value", 0);
  if (step.text("mode", "constant") != "constant" || !std::isfinite(value)) {
    return {step.writer.along("onnx.Pad", x, shape, x.dtype, changed_dims(x.shape, shape))};
  }
  return {step.writer.apply("pad", {x}, {{"before", before}, {"after", after}, {"value", value}})};
}

Elements resize_scales(const Step& step) {
  if (const auto found = step.attributes.find("scales"); found != step.attributes.end()) {
    return found->second->numbers;
  }
  return step.known(step.inputs.size() == 2 ? 1 : 2);
}

// The dimensions that change are whole.
Values lower_resize(const Step& step) {
  const Value& x = step.input();
  if (step.text("keep_aspect_ratio_policy", "stretch") != "stretch") {
    refuse("only the keep_aspect_ratio_policy stretch is supported");
  }
  const Shape dims = dims_among(step.integers("axes", dims_between(0, x.rank())), x.rank());
  const bool has_sizes = step.has(3) && !step.input(3).is_empty();
  const Elements numbers = has_sizes ? step.known(3) : resize_scales(step);
  if (numbers.size() != dims.size()) refuse("it needs {} scales or sizes", dims.size());
  Shape shape = x.shape;
  for (int index = 0; index < count(dims); ++index) {
    int64_t& length = shape[dims[index]];
    length = to_integer(numbers[index] * (has_sizes ? 1 : static_cast<double>(length)));
  }
  if (shape == x.shape) return {x};
  return {step.writer.along("onnx.Resize", x, shape, x.dtype, changed_dims(x.shape, shape))};
}

}  // namespace

Lowerings window_lowerings() {
  return {{"Conv", lower_conv},      {"ConvTranspose", lower_conv_transpose},
          {"MaxPool", lower_pool},   {"AveragePool", lower_pool},
          {"Pad", lower_pad},        {"Resize", lower_resize},
          {"Upsample", lower_resize}};
}

}  // namespace shardplan::onnx_import
