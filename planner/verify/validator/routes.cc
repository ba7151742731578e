// Every value and gradient gets from where it is to where it is wanted.
#include "planner/verify/validator/steps.h"

namespace shardplan {
namespace {

void check_use_routes(Inspection& inspection, const Block& block, const Use& use) {
  const Tensor& tensor = inspection.tensor(use.tensor);
  const FaultPlace place = inspection.tensor_place(use.tensor, &block);
  const Layout& origin = *inspection.origins[use.tensor];
  check_steps(inspection, place.at("forward steps"), use.forward,
              {tensor.shape, element_bytes(tensor.dtype), origin, use.layout});
  if (!use.gradient) {
    if (!use.backward.empty()) inspection.fault(place, "it has backward steps, but no gradient");
    return;
  }
  // Each term of a pending sum needs the whole gradient of the sum.
  const StoredParameter* parameter = inspection.stored[use.tensor];
  const Layout home = parameter == nullptr ? with_pending(origin, {}) : parameter->gradient;
  check_steps(inspection, place.at("backward steps"), use.backward,
              {tensor.shape, sent_gradient_bytes(inspection.plan, tensor), *use.gradient, home});
}

void check_parameter_routes(Inspection& inspection, const StoredParameter& parameter) {
  const Tensor& tensor = inspection.tensor(parameter.tensor);
  const FaultPlace place = inspection.tensor_place(parameter.tensor);
  if (parameter.zero < 0 || parameter.zero > 3) {
    inspection.fault(place, "its ZeRO stage is {}, not 0 to 3", parameter.zero);
  }
  if (!tensor.needs_gradient) {
    if (parameter.sync.empty() && parameter.update.empty()) return;
    inspection.fault(place, "it is not trained, so it must have no sync or update steps");
    return;
  }
  check_steps(inspection, place.at("sync steps"), parameter.sync,
              {tensor.shape, sent_gradient_bytes(inspection.plan, tensor), parameter.gradient,
               parameter.optimizer});
  check_steps(inspection, place.at("update steps"), parameter.update,
              {tensor.shape, element_bytes(tensor.dtype), parameter.optimizer, parameter.stored});
}

}  // namespace

void check_routes(Inspection& inspection) {
  for (const Block* block : inspection.blocks) {
    for (const Use& use : block->uses) check_use_routes(inspection, *block, use);
  }
  for (const StoredParameter* parameter : inspection.stored) {
    if (parameter != nullptr) check_parameter_routes(inspection, *parameter);
  }
  for (const Result& result : inspection.plan.stages.back().results) {
    const Tensor& tensor = inspection.tensor(result.tensor);
    check_steps(inspection, inspection.tensor_place(result.tensor).at("result steps"), result.steps,
                {tensor.shape, element_bytes(tensor.dtype), *inspection.origins[result.tensor],
                 result.layout});
  }
}

}  // namespace shardplan
