// Operators that scale each row, or each channel, by a statistic of it.
#include <cmath>

#include "planner/verify/simulator/kernels/kernel.h"

namespace shardplan::numeric {
namespace {

struct Normalized {
  Array values;
  Array scale;  // one over the deviation
};

Normalized normalized(const Frame& frame, Array centred, Array variance) {
  const double epsilon = frame.call->number("epsilon", 1e-5);
  const Array scale =
      mapped(std::move(variance), [&](double x) { return 1 / std::sqrt(x + epsilon); });
  return {std::move(centred) * scale, scale};
}

// `features` is the shape in which the weight and the bias broadcast.
Array weighted(const Frame& frame, Array x, const Shape& features) {
  return frame.has_input(1) ? std::move(x) * reshaped(frame.inputs[1], features) : x;
}

Array affine(const Frame& frame, Array x, const Shape& features) {
  x = weighted(frame, std::move(x), features);
  return frame.has_input(2) ? std::move(x) + reshaped(frame.inputs[2], features) : x;
}

Arrays with_affine_gradients(const Frame& frame, Array of_x, const Array& values,
                             const Shape& features) {
  Arrays gradients = {std::move(of_x)};
  for (int input = 1; input < count(frame.inputs); ++input) {
    Array terms = input == 1 ? frame.gradients[0] * values : frame.gradients[0];
    gradients.push_back(reshaped(sum_to(std::move(terms), features), frame.shape(input)));
  }
  return gradients;
}

Array row_mean(Array x) {
  const auto length = static_cast<double>(x.shape.back());
  const Shape rows = collapsed(x.shape, count(x.shape) - 1);
  return sum_to(std::move(x), rows) / length;
}

LocalKernel row_norm_kernel(bool centres) {
  const auto centre = [centres](const Array& x) { return centres ? x - row_mean(x) : x; };
  const auto normalize_rows = [centre](const Frame& frame) {
    const Array centred = centre(frame.inputs[0]);
    return normalized(frame, centred, row_mean(centred * centred));
  };
  return {[=](const Frame& frame) {
            return Arrays{affine(frame, normalize_rows(frame).values, {frame.shape(0).back()})};
          },
          [=](const Frame& frame) {
            const Shape features = {frame.shape(0).back()};
            const auto [values, scale] = normalize_rows(frame);
            const Array gradient = weighted(frame, frame.gradients[0], features);
            return with_affine_gradients(
                frame, (centre(gradient) - (values * row_mean(gradient * values))) * scale, values,
                features);
          }};
}

Shape per_channel(const Frame& frame) {
  Shape shape(frame.shape(0).size(), 1);
  shape[1] = frame.shape(0)[1];
  return shape;
}

// A statistic over the number of elements that a channel has on all devices.
Array channel_mean(const Frame& frame, const std::string& statistic) {
  const Shape whole = around(frame.call->shape(0), 1);
  return frame.statistics.at(statistic) / static_cast<double>(whole[0] * whole[2]);
}

Array deviations(const Frame& frame) { return frame.inputs[0] - channel_mean(frame, "sum"); }

Normalized normalize_channels(const Frame& frame) {
  return normalized(frame, deviations(frame), channel_mean(frame, "sum_of_squared_deviations"));
}

Array channel_sum(const Frame& frame) { return sum_to(frame.inputs[0], per_channel(frame)); }

Array squared_deviations(const Frame& frame) {
  return sum_to(mapped(deviations(frame), [](double x) { return x * x; }), per_channel(frame));
}

Array gradient_sum(const Frame& frame) { return sum_to(frame.gradients[0], per_channel(frame)); }

Array gradient_projection(const Frame& frame) {
  return sum_to(frame.gradients[0] * normalize_channels(frame).values, per_channel(frame));
}

Arrays batch_norm_forward(const Frame& frame) {
  return {affine(frame, normalize_channels(frame).values, per_channel(frame))};
}

// The weight's and the bias's gradients are this device's share, from before any exchange.
Arrays batch_norm_backward(const Frame& frame) {
  const auto [values, scale] = normalize_channels(frame);
  const Array residual = frame.gradients[0] - channel_mean(frame, "gradient_sum") -
                         (values * channel_mean(frame, "gradient_projection"));
  return with_affine_gradients(frame, weighted(frame, residual * scale, per_channel(frame)), values,
                               per_channel(frame));
}

int softmax_dim(const Frame& frame) { return frame.call->dim(frame.call->integer("dim", -1)); }

Arrays softmax_forward(const Frame& frame) {
  return {softmax(frame.inputs[0], softmax_dim(frame))};
}

Arrays softmax_backward(const Frame& frame) {
  return {softmax_gradient(frame.outputs[0], frame.gradients[0], softmax_dim(frame))};
}

Arrays log_softmax_forward(const Frame& frame) {
  const Shape rows = collapsed(frame.shape(0), softmax_dim(frame));
  const Array shifted = frame.inputs[0] - max_to(frame.inputs[0], rows);
  const Array sums = sum_to(mapped(shifted, [](double x) { return std::exp(x); }), rows);
  return {shifted - mapped(sums, [](double x) { return std::log(x); })};
}

Arrays log_softmax_backward(const Frame& frame) {
  const int dim = softmax_dim(frame);
  const Array sums = sum_to(frame.gradients[0], collapsed(frame.shape(0), dim));
  return {frame.gradients[0] - (softmax(frame.inputs[0], dim) * sums)};
}

}  // namespace

Kernels normalization_kernels() {
  return {{"rms_norm", row_norm_kernel(false)},
          {"layer_norm", row_norm_kernel(true)},
          {"batch_norm",
           {batch_norm_forward,
            batch_norm_backward,
            {{"sum", Pass::kForward, channel_sum},
             {"sum_of_squared_deviations", Pass::kForward, squared_deviations},
             {"gradient_sum", Pass::kBackward, gradient_sum},
             {"gradient_projection", Pass::kBackward, gradient_projection}}}},
          {"softmax", {softmax_forward, softmax_backward}},
          {"log_softmax", {log_softmax_forward, log_softmax_backward}}};
}

}  // namespace shardplan::numeric
