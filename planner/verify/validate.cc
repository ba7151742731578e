#include "planner/verify/validate.h"

#include <initializer_list>

#include "base/errors.h"
#include "planner/verify/validator/inspection.h"

namespace shardplan {

std::vector<std::string> plan_faults(const Plan& plan, const std::stop_token& stop) {
  Inspection inspection = {plan, stop};
  const auto passes = [&](std::initializer_list<void (*)(Inspection&)> round) {
    for (const auto check : round) {
      throw_if_stopped(stop);
      try {
        check(inspection);
      } catch (const BadInput& refusal) {  // of a rule, the job or the matrix; or an overflow
        inspection.faults.emplace_back(refusal.what());
      }
    }
    return inspection.faults.empty();
  };
  if (passes({check_graph, check_devices}) && passes({check_batch, check_coverage}) &&
      passes({check_stages, check_instructions, check_summed_batches, check_routes})) {
    passes({check_buckets, check_groups, check_estimate});
  }
  return std::move(inspection.faults);
}

}  // namespace shardplan
