#include "planner/export/export.h"

#include "base/errors.h"
#include "planner/export/mindspore/to_mindspore.h"
#include "planner/export/placements.h"
#include "planner/export/trainers/trainers.h"

namespace shardplan {
namespace {

Export export_as(const Plan& plan, Target target, const ExportOptions& options) {
  switch (target) {
    case Target::kTorch:
      return export_placements(plan);

    case Target::kMindSpore:
      return to_mindspore(plan, options);

    case Target::kMegatron:
      return export_megatron(plan);

    case Target::kTorchtitan:
      return export_torchtitan(plan);

    case Target::kJax:
      break;
  }
  refuse("jax takes no file: give the plan to shardplan.jax.parallelize as plan=");
}

}  // namespace

Export export_plan(const Plan& plan, Target target, const ExportOptions& options) {
  if (options.stage && target != Target::kMindSpore) {
    refuse("stage: {} takes one export for all stages", target_name(target));
  }
  try {
    return export_as(plan, target, options);
  } catch (const NoSolution& part) {
    throw NoSolution(
        fmt::format("{0} cannot express this plan: {1}\n`plan --for {0}` searches only what it can",
                    target_name(target), part.what()));
  }
}

void check_expressible(const Plan& plan, Target target) {
  if (target == Target::kJax) return;  // its frontend checks the plan that it is given
  try {
    // Of MindSpore's formats, the module holds the most.
    export_as(plan, target, {.file_name = target == Target::kMindSpore ? "plan.py" : ""});
  } catch (const NoSolution& part) {
    throw NoSolution(fmt::format("no plan was found that {} can express. In the nearest, {}",
                                 target_name(target), part.what()));
  }
}

std::optional<std::string> runtime_warning(const Plan& plan) {
  if (plan.job.runtime != Runtime::kMegatron) return std::nullopt;
  try {
    export_megatron(plan);
    return std::nullopt;
  } catch (const NoSolution& part) {
    return fmt::format(
        "megatron cannot express this plan: {}; `--for megatron` keeps to what it can",
        part.what());
  }
}

}  // namespace shardplan
