// Operators that read a table at given indices. For a row that it does not hold, a device reads
// zeros.
#include "planner/verify/simulator/kernels/kernel.h"

namespace shardplan::numeric {
namespace {

int table_dim(const Frame& frame) { return frame.call->dim(frame.call->integer("dim", 0)); }

Indices local_rows(const Frame& frame) {
  return places_among(frame.input_regions[0][table_dim(frame)], frame.inputs[1]);
}

Array rows_read(const Frame& frame) {
  const int dim = table_dim(frame);
  Shape shape = frame.shape(0);
  shape.insert(shape.erase(shape.begin() + dim), frame.shape(1).begin(), frame.shape(1).end());
  return reshaped(take_along(frame.inputs[0], dim, local_rows(frame)), shape);
}

Array table_gradient(const Frame& frame, Array of_rows) {
  const int dim = table_dim(frame);
  Shape shape = frame.shape(0);
  Array gradient = filled(shape);
  shape[dim] = count(frame.inputs[1].values);
  add_along(gradient, dim, local_rows(frame), reshaped(std::move(of_rows), shape));
  return gradient;
}

Arrays gather_forward(const Frame& frame) { return {rows_read(frame)}; }

Arrays gather_backward(const Frame& frame) {
  return {table_gradient(frame, frame.gradients[0]), filled(frame.shape(1))};
}

// [..., bag, 1]
Array bag_weights(const Frame& frame) {
  Shape shape = frame.shape(1);
  shape.push_back(1);
  if (frame.has_input(2)) return reshaped(frame.inputs[2], shape);
  const auto whole_bag = static_cast<double>(frame.call->shape(1).back());
  return filled(shape, frame.call->text("mode", "sum") == "mean" ? 1 / whole_bag : 1);
}

Arrays bag_forward(const Frame& frame) {
  Array sums = matmul(bag_weights(frame), rows_read(frame), true, false);
  sums.shape.erase(sums.shape.end() - 2);
  return {sums};
}

Arrays bag_backward(const Frame& frame) {
  Array of_sums = frame.gradients[0];
  of_sums.shape.insert(of_sums.shape.end() - 1, 1);
  Arrays gradients = {table_gradient(frame, bag_weights(frame) * of_sums), filled(frame.shape(1))};
  if (frame.has_input(2)) {
    gradients.push_back(reshaped(matmul(rows_read(frame), of_sums, false, true), frame.shape(2)));
  }
  return gradients;
}

}  // namespace

Kernels lookup_kernels() {
  return {{"gather", {gather_forward, gather_backward}},
          {"embedding", {gather_forward, gather_backward}},
          {"embedding_bag", {bag_forward, bag_backward}}};
}

}  // namespace shardplan::numeric
