#include "planner/search/target_candidates.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/text.h"
#include "device_matrix/shards.h"
#include "planner/search/target_layouts.h"

namespace shardplan {
namespace {

// What Megatron and torchtitan fix and the classic layouts leave open: no matmul splits the
// residual stream, the loss splits the vocabulary, and attention only its key-value heads.
bool suits_own_decoder(const Setting& setting, OperatorId op, const Candidate& candidate) {
  const Model& model = setting.model;
  const Rule& rule = model.rules[op];
  const std::vector<Cuts>& cuts = candidate.layouts.strategy.factors;
  if (model.graph().operators[op].kind == "cross_entropy") {
    const auto classes = std::ranges::find(rule.factors, FactorKind::kNormalized, &Factor::kind);
    return split_axes(cuts[classes - rule.factors.begin()]).includes(set_of(setting.mesh.tp));
  }
  const auto heads = std::ranges::find_if(rule.factors, &Factor::counts_heads);
  if (heads == rule.factors.end()) {
    return rule.work.kernel != Kernel::kMatmul ||
           std::ranges::none_of(candidate.targets, [&](FactorPart target) {
             const Part& part = model.structure.factors[op][target.factor][target.part];
             return part.role == Role::kFeature && part.needed_whole;
           });
  }
  const auto shared = heads - rule.factors.begin();
  // All layers must use cp alike, so where they differ, they gather.
  const bool trades = !(split_axes(cuts[shared]) & set_of(setting.mesh.cp)).empty();
  if (trades && std::ranges::count(model.graph().operators, "attention", &Operator::kind) > 1) {
    return false;
  }
  return cuts[shared + 1].empty() && splits_evenly(heads->size, cuts[shared]);
}

}  // namespace

void keep_runnable(std::vector<Candidate>& candidates, const Setting& setting, OperatorId op,
                   const TargetLimits& limits) {
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return !can_run(limits, setting.model, op, candidate.layouts) ||
           (limits.own_decoder && !suits_own_decoder(setting, op, candidate));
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
