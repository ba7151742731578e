#include "planner/verify/simulator/reference.h"

#include <algorithm>
#include <vector>

#include "base/errors.h"
#include "planner/verify/simulator/kernels/kernel.h"

namespace shardplan::numeric {
namespace {

void measure_alone(const LocalKernel& kernel, Pass pass, Frame& frame) {
  for (const LocalStatistic& statistic : kernel.statistics) {
    if (statistic.pass == pass) frame.statistics[statistic.name] = statistic.measure(frame);
  }
}

Frame whole_forward(const Call& call, const Array& noise, Arrays& values) {
  const LocalKernel& kernel = kernel_for(call.op.kind);
  Frame frame = {.call = &call, .noise = noise};
  for (const TensorId input : call.op.inputs) {
    frame.inputs.push_back(values[input]);
    frame.input_regions.push_back(whole_region(values[input].shape));
  }
  for (const Tensor* output : call.outputs) {
    frame.output_regions.push_back(whole_region(output->shape));
  }
  measure_alone(kernel, Pass::kStep, frame);
  measure_alone(kernel, Pass::kForward, frame);
  frame.outputs = kernel.forward(frame);
  for (int output = 0; output < count(frame.outputs); ++output) {
    values[call.op.outputs[output]] = frame.outputs[output];
  }
  return frame;
}

void whole_backward(Frame frame, Arrays& gradients) {
  const Call& call = *frame.call;
  if (std::ranges::none_of(call.outputs, &Tensor::needs_gradient)) return;
  const LocalKernel& kernel = kernel_for(call.op.kind);
  for (const TensorId output : call.op.outputs) frame.gradients.push_back(gradients[output]);
  measure_alone(kernel, Pass::kBackward, frame);
  Arrays of_inputs = kernel.backward(frame);
  for (int input = 0; input < call.input_count(); ++input) {
    Array& sum = gradients[call.op.inputs[input]];
    if (call.input(input).needs_gradient) sum = std::move(sum) + std::move(of_inputs[input]);
  }
}

}  // namespace

Reference run_unsharded(const Graph& graph, const SeededData& data, const Arrays& noise,
                        const std::stop_token& stop) {
  Reference reference = {data.values};
  for (const Tensor& tensor : graph.tensors) reference.gradients.push_back(filled(tensor.shape));
  for (const TensorId id : graph.outputs) {
    if (graph.tensors[id].needs_gradient) reference.gradients[id] = data.gradients[id];
  }
  std::vector<Call> calls;
  calls.reserve(graph.operators.size());  // frames point at them
  std::vector<Frame> frames;
  for (OperatorId op = 0; op < count(graph.operators); ++op) {
    throw_if_stopped(stop);
    calls.push_back(call_of(graph, graph.operators[op]));
    frames.push_back(whole_forward(calls.back(), noise[op], reference.values));
  }
  for (; !frames.empty(); frames.pop_back()) {
    throw_if_stopped(stop);
    whole_backward(std::move(frames.back()), reference.gradients);
  }
  return reference;
}

}  // namespace shardplan::numeric
