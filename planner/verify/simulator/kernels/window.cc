// Operators whose outputs each read a window of the input: convolution, pooling, slice and pad.
#include "base/window.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "planner/verify/simulator/kernels/kernel.h"

namespace shardplan::numeric {
namespace {

constexpr int kFirstSpatialDim = 2;

// One for each dimension of input 0.
using Windows = std::vector<Window>;

// An attribute has a value for each dimension, or one for all.
int64_t value_for(const Indices& values, int dim) { return values[count(values) == 1 ? 0 : dim]; }

Windows spatial_windows(const Call& call, const Indices& kernel, const Indices& default_stride) {
  const Indices stride = call.integers("stride", default_stride);
  const Indices dilation = call.integers("dilation", Indices{1});
  const Indices padding = call.integers("padding", Indices{0});
  Windows windows(kFirstSpatialDim);
  for (int dim = 0; dim < count(call.shape(0)) - kFirstSpatialDim; ++dim) {
    windows.push_back({value_for(kernel, dim), value_for(stride, dim), value_for(dilation, dim),
                       value_for(padding, dim)});
  }
  return windows;
}

Windows conv_windows(const Call& call) {
  return spatial_windows(call, {call.shape(1).begin() + kFirstSpatialDim, call.shape(1).end()},
                         {1});
}

Windows pool_windows(const Call& call) {
  return spatial_windows(call, call.integers("kernel"), call.integers("kernel"));
}

Windows slice_windows(const Call& call) {
  const int dim = call.dim(call.integer("dim"));
  const int64_t start = call.integer("start", 0);
  Windows windows(call.shape(0).size());
  windows[dim] = {
      .stride = call.integers("step", Indices{1}).front(),
      .pad_before = -std::max<int64_t>(start < 0 ? start + call.shape(0)[dim] : start, 0)};
  return windows;
}

Windows pad_windows(const Call& call) {
  const Indices before = call.integers("before", Indices{0});
  Windows windows(call.shape(0).size());
  for (int dim = 0; dim < count(windows); ++dim) windows[dim].pad_before = value_for(before, dim);
  return windows;
}

// What each output reads. Every dimension becomes two, the output's index and the kernel's.
struct Taps {
  Region region;
  Shape shape;
  Shape one_per_output;
};

// `lengths` are the output's.
Taps taps_of(const Frame& frame, const Windows& windows, const Shape& lengths) {
  Taps taps;
  for (int dim = 0; dim < count(windows); ++dim) {
    const Window& window = windows[dim];
    const int64_t first = std::ranges::count(frame.padded_dims, dim) > 0 ? 0 : -window.pad_before;
    Indices& indices = taps.region.emplace_back();
    for (int64_t output = 0; output < lengths[dim]; ++output) {
      for (int64_t tap = 0; tap < window.kernel; ++tap) {
        indices.push_back(first + (output * window.stride) + (tap * window.dilation));
      }
    }
    taps.shape.insert(taps.shape.end(), {lengths[dim], window.kernel});
    taps.one_per_output.insert(taps.one_per_output.end(), {lengths[dim], 1});
  }
  return taps;
}

Array unfolded(const Frame& frame, const Taps& taps, double padding) {
  return reshaped(take(frame.inputs[0], taps.region, padding), taps.shape);
}

// The input's gradient from that of its unfolded form.
Array folded(const Frame& frame, const Taps& taps, Array of_taps) {
  Array gradient = filled(frame.shape(0));
  add_into(gradient, taps.region, reshaped(std::move(of_taps), region_shape(taps.region)));
  return gradient;
}

double pad_value(const Call& call) { return call.number("value", 0); }

// A slice and a pad are averages over windows of one element.
LocalKernel averaging_kernel(Windows (*windows_of)(const Call&)) {
  const auto area = [windows_of](const Call& call) {
    const Windows windows = windows_of(call);
    return std::transform_reduce(
        windows.begin(), windows.end(), 1.0, std::multiplies(),
        [](const Window& window) { return static_cast<double>(window.kernel); });
  };
  return {.forward =
              [=](const Frame& frame) {
                const Taps taps = taps_of(frame, windows_of(*frame.call), frame.output_shape());
                const Array sums =
                    sum_to(unfolded(frame, taps, pad_value(*frame.call)), taps.one_per_output);
                return Arrays{reshaped(sums / area(*frame.call), frame.output_shape())};
              },
          .backward =
              [=](const Frame& frame) {
                const Taps taps = taps_of(frame, windows_of(*frame.call), frame.output_shape());
                const Array each =
                    reshaped(frame.gradients[0] / area(*frame.call), taps.one_per_output);
                return Arrays{folded(frame, taps, broadcast_to(each, taps.shape))};
              },
          .padding = pad_value};
}

double never_largest(const Call& /*call*/) { return std::numeric_limits<double>::lowest(); }

Arrays max_pool_forward(const Frame& frame) {
  const Taps taps = taps_of(frame, pool_windows(*frame.call), frame.output_shape());
  const Array read = unfolded(frame, taps, never_largest(*frame.call));
  return {reshaped(max_to(read, taps.one_per_output), frame.output_shape())};
}

// Equal maxima share the gradient.
Arrays max_pool_backward(const Frame& frame) {
  const Taps taps = taps_of(frame, pool_windows(*frame.call), frame.output_shape());
  const Array won = equal(unfolded(frame, taps, never_largest(*frame.call)),
                          reshaped(frame.outputs[0], taps.one_per_output));
  const Array share =
      reshaped(frame.gradients[0], taps.one_per_output) / sum_to(won, taps.one_per_output);
  return {folded(frame, taps, won * share)};
}

// A convolution as one matrix product for each sample and group.
struct ConvProduct {
  Taps taps;
  Indices order;  // of the taps' dimensions: batch, channels, all the kernel's, all the output's
  Array patches;  // the unfolded input in that order
  Array columns;  // the same as [batch, groups, in x kernel, area]
  Array filters;  // [groups, out, in x kernel]
};

// The shards say how many groups a device has. With no input channel, any number gives zeros.
ConvProduct conv_product(const Frame& frame) {
  const Shape weight = around(frame.shape(1), 1);
  const int64_t groups = std::max<int64_t>(weight[1] == 0 ? 0 : frame.shape(0)[1] / weight[1], 1);
  Shape lengths = frame.output_shape();
  lengths[1] = frame.shape(0)[1];
  const int64_t depth = lengths[1] == 0 ? 0 : weight[1] * weight[2];
  ConvProduct conv = {taps_of(frame, conv_windows(*frame.call), lengths), {0, 2}};
  for (int dim = 0; dim < count(lengths); ++dim) conv.order.push_back((2 * dim) + 1);
  for (int dim = kFirstSpatialDim; dim < count(lengths); ++dim)
    conv.order.push_back(int64_t{2} * dim);
  conv.patches = transposed(unfolded(frame, conv.taps, 0), conv.order);
  conv.columns = reshaped(conv.patches, {lengths[0], groups, depth, around(lengths, 1)[2]});
  conv.filters = reshaped(frame.inputs[1], {groups, weight[0] / groups, depth});
  return conv;
}

Shape bias_shape(const Frame& frame) {
  Shape shape(frame.shape(0).size(), 1);
  shape[1] = frame.shape(2)[0];
  return shape;
}

Arrays conv_forward(const Frame& frame) {
  const ConvProduct conv = conv_product(frame);
  const Array y = reshaped(matmul(conv.filters, conv.columns), frame.output_shape());
  return {frame.has_input(2) ? y + reshaped(frame.inputs[2], bias_shape(frame)) : y};
}

Arrays conv_backward(const Frame& frame) {
  const ConvProduct conv = conv_product(frame);
  Shape grouped = conv.columns.shape;
  grouped[2] = conv.filters.shape[1];
  const Array of_y = reshaped(frame.gradients[0], grouped);
  const Array of_patches = reshaped(matmul(conv.filters, of_y, true, false), conv.patches.shape);
  const Array of_filters = sum_to(matmul(of_y, conv.columns, false, true), conv.filters.shape);
  Arrays gradients = {folded(frame, conv.taps, transposed(of_patches, inverse_of(conv.order))),
                      reshaped(of_filters, frame.shape(1))};
  if (frame.has_input(2)) {
    gradients.push_back(reshaped(sum_to(frame.gradients[0], bias_shape(frame)), frame.shape(2)));
  }
  return gradients;
}

}  // namespace

Kernels window_kernels() {
  return {{"conv", {conv_forward, conv_backward}},
          {"max_pool", {max_pool_forward, max_pool_backward, {}, never_largest}},
          {"avg_pool", averaging_kernel(pool_windows)},
          {"slice", averaging_kernel(slice_windows)},
          {"pad", averaging_kernel(pad_windows)}};
}

}  // namespace shardplan::numeric
