// Operators that combine the elements along some dimensions, by default all.
#include <numeric>

#include "planner/rules/families.h"

namespace shardplan {
namespace {

Rule reducing(const Call& call, FactorKind kind) {
  Rule rule;
  rule.inputs = {add_dims(rule, call.shape(0))};
  std::vector<int64_t> every_dim(call.shape(0).size());
  std::iota(every_dim.begin(), every_dim.end(), 0);
  for (const int64_t dim : call.integers("dims", every_dim)) {
    Factor& factor = rule.factors[call.dim(dim)];
    if (factor.kind == kind) call.fail("the attribute dims names dimension {} twice", dim);
    factor.kind = kind;
  }
  Dims& output = rule.outputs.emplace_back();
  for (const Dim& dim : rule.inputs[0]) {
    if (rule.factors[dim[0]].kind != kind) {
      output.push_back(dim);
    } else if (call.flag("keep_dims")) {
      output.emplace_back();
    }
  }
  return rule;
}

Rule sum_rule(const Call& call) {
  Rule rule = reducing(call, FactorKind::kReduced);
  rule.linear_sets = {{0}};
  return rule;
}

// A maximum is settled at once rather than left pending, because backward must know who holds it.
// Equal maxima share the gradient, as in torch.amax.
Rule max_rule(const Call& call) {
  Rule rule = reducing(call, FactorKind::kNormalized);
  rule.statistics = {{"maximum", rule.outputs[0], Reduction::kMax},
                     {"ties", rule.outputs[0], Reduction::kSum, Pass::kBackward}};
  rule.saved_inputs = rule.saved_outputs = {0};
  return rule;
}

}  // namespace

Family reduction_family() {
  return {{"sum", sum_rule, 1, 1, {"dims", "keep_dims"}},
          {"mean", sum_rule, 1, 1, {"dims", "keep_dims"}},
          {"max", max_rule, 1, 1, {"dims", "keep_dims"}}};
}

}  // namespace shardplan
