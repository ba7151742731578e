// What runs in place of an operator of unknown kind. Every output element is a wave in one weighted
// sum of all input elements, so a device that lacks or misplaces any of them gets other numbers.
#include <cmath>

#include "planner/verify/simulator/kernels/kernel.h"

namespace shardplan::numeric {
namespace {

// A different angle for each element of each operand.
Array phases(const Shape& shape, int operand) {
  double next = operand / 3.0;
  return mapped(filled(shape), [&](double) { return next += 1; });
}

Array blend_weights(const Frame& frame, int input) {
  const double norm = std::sqrt(count(frame.inputs[input].values));
  return mapped(phases(frame.shape(input), input), [&](double x) { return std::cos(x) / norm; });
}

Array wave_angles(const Frame& frame, int output) {
  Array blend = scalar(0);
  for (int input = 0; input < count(frame.inputs); ++input) {
    blend = blend + sum_to(frame.inputs[input] * blend_weights(frame, input), {});
  }
  return phases(frame.output_shape(output), output) + blend;
}

Arrays stand_in_forward(const Frame& frame) {
  Arrays outputs;
  for (int output = 0; output < count(frame.output_regions); ++output) {
    const bool floating = is_floating(frame.call->outputs[output]->dtype);
    outputs.push_back(mapped(wave_angles(frame, output), [&](double angle) {
      return floating ? std::sin(angle) : std::round(std::abs(std::sin(angle)));
    }));
  }
  return outputs;
}

Arrays stand_in_backward(const Frame& frame) {
  Array of_blend = scalar(0);
  for (int output = 0; output < count(frame.gradients); ++output) {
    const Array slopes = mapped(wave_angles(frame, output), [](double x) { return std::cos(x); });
    of_blend = of_blend + sum_to(frame.gradients[output] * slopes, {});
  }
  Arrays gradients;
  for (int input = 0; input < count(frame.inputs); ++input) {
    gradients.push_back(blend_weights(frame, input) * of_blend);
  }
  return gradients;
}

}  // namespace

LocalKernel stand_in_kernel() { return {stand_in_forward, stand_in_backward}; }

}  // namespace shardplan::numeric
