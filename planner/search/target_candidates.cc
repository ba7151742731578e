#include "planner/search/target_candidates.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/text.h"
#include "device_matrix/shards.h"
#include "planner/search/target_layouts.h"

namespace shardplan {

void keep_runnable(std::vector<Candidate>& candidates, const Setting& setting, OperatorId op,
                   const TargetLimits& limits) {
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return !can_run(limits, setting.model, op, candidate.layouts);
  });
  if (!candidates.empty()) return;
  refuse("{} has no layout for {} on the mesh {}", limits.name,
         in_quotes(setting.model.graph().operators[op].name), to_text(setting.mesh.matrix));
}

void check_weights_divide(const std::vector<Candidate>& candidates, const Setting& setting,
                          OperatorId op, const TargetLimits& limits) {
  const Model& model = setting.model;
  if (model.repeats_of(op) == 1) return;
  const std::vector<TensorId>& inputs = model.graph().operators[op].inputs;
  for (const Candidate& candidate : candidates) {
    for (int input = 0; input < count(inputs); ++input) {
      const Tensor& weight = model.tensor(inputs[input]);
      if (weight.kind != TensorKind::kParameter ||
          std::ranges::equal(weight.shape, candidate.layouts.inputs[input].value.dims,
                             splits_evenly)) {
        continue;
      }
      refuse("{} needs tp to divide {}, of shape [{}], which {} does not", limits.name,
             in_quotes(weight.name), fmt::join(weight.shape, ", "),
             degree_of(setting.mesh, setting.mesh.tp));
    }
  }
}

void let_tied_weights_stay_whole(std::vector<Candidate>& candidates, const Model& model,
                                 OperatorId op) {
  const auto is_tied = [&](TensorId input) { return !model.tensor(input).aliases.empty(); };
  if (std::ranges::none_of(model.graph().operators[op].inputs, is_tied)) return;
  for (Candidate& candidate : candidates) {
    if (candidate.targets.empty()) candidate.classic_plain = candidate.classic_sequence = true;
  }
}

}  // namespace shardplan
