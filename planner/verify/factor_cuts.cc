#include "planner/verify/factor_cuts.h"

#include "base/errors.h"
#include "planner/verify/validator/factors.h"

namespace shardplan {

std::vector<Cuts> factor_cuts(const Plan& plan, const Block& block, const Instruction& instruction,
                              const Rule& rule) {
  Inspection inspection = {plan};
  std::optional<std::vector<Cuts>> cuts = check_factor_cuts(inspection, block, instruction, rule);
  if (!cuts) throw BadInput(inspection.faults.front());
  return std::move(*cuts);
}

}  // namespace shardplan
