#include "planner/cost/training_state.h"

#include <algorithm>

namespace shardplan {
namespace {

int moment_count(Optimizer optimizer) {
  if (optimizer == Optimizer::kAdam) return 2;
  return optimizer == Optimizer::kMomentum ? 1 : 0;
}

}  // namespace

StateBytes state_bytes(const Tensor& parameter, Runtime runtime, Optimizer optimizer,
                       bool fully_sharded) {
  const int working = element_bytes(parameter.dtype);
  if (!parameter.needs_gradient) return {.stored = working};
  const int master = std::max(working, element_bytes(DType::kFloat32));
  const int moments = moment_count(optimizer) * master;
  const int gradient = gradient_element_bytes(parameter, runtime);
  const bool stores_master =
      working == master || (fully_sharded && !traits_of(runtime).stores_working_shard);
  if (stores_master) return {master, gradient, moments};
  return {working, gradient, master + moments};
}

int gradient_element_bytes(const Tensor& tensor, Runtime runtime) {
  const int working = element_bytes(tensor.dtype);
  if (tensor.kind != TensorKind::kParameter) return working;
  return std::max(working, traits_of(runtime).gradient_bytes);
}

}  // namespace shardplan
