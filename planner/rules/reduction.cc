// Operators that combine the elements along some dimensions.
#include <numeric>

#include "planner/rules/families.h"

namespace shardplan {
namespace {

Rule reducing(const Call& call, FactorKind kind, const std::vector<int64_t>& dims, bool keep_dims) {
  Rule rule;
  rule.inputs = {add_dims(rule, call.shape(0))};
  for (const int64_t dim : dims) {
    Factor& factor = rule.factors[call.dim(dim)];
    if (factor.kind == kind) call.fail("the attribute dims names dimension {} twice", dim);
    factor.kind = kind;
  }
  Dims& output = rule.outputs.emplace_back();
  for (const Dim& dim : rule.inputs[0]) {
    if (rule.factors[dim[0]].kind != kind) {
      output.push_back(dim);
    } else if (keep_dims) {
      output.emplace_back();
    }
  }
  return rule;
}

std::vector<int64_t> dims_from(int first, const Shape& shape) {
  std::vector<int64_t> dims(shape.size() - first);
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

Rule reducing(const Call& call, FactorKind kind) {
  return reducing(call, kind, call.integers("dims", dims_from(0, call.shape(0))),
                  call.flag("keep_dims"));
}

// x[batch, channels, ...]. A spatial split leaves a pending sum, each part divided by the whole
// area.
Rule global_avg_pool_rule(const Call& call) {
  Rule rule = reducing(call, FactorKind::kReduced, dims_from(2, call.shape_with_dims(0, 3)), true);
  rule.linear_sets = {{0}};
  return rule;
}

Rule cumsum_rule(const Call& call) {
  Rule rule = {.linear_sets = {{0}}};
  rule.inputs = rule.outputs = {add_dims(rule, call.shape(0))};
  rule.factors[call.dim(call.integer("dim"))].kind = FactorKind::kWhole;
  return rule;
}

// x -> the k largest values, falling, and their indices. No pending sum passes: indices do not add.
Rule top_k_rule(const Call& call) {
  const int dim = call.dim(call.integer("dim", -1));
  const int64_t k = call.integer("k");
  if (k < 1 || k > call.shape(0)[dim]) call.fail("k is {}; give 1 to {}", k, call.shape(0)[dim]);
  Rule rule = {.dtypes = {call.input(0).dtype, DType::kInt64}, .saved_outputs = {1}};
  rule.inputs = {add_dims(rule, call.shape(0))};
  rule.factors[dim].kind = FactorKind::kWhole;
  Dims top = rule.inputs[0];
  top[dim] = {add_factor(rule, k, FactorKind::kWhole)};
  rule.outputs = {top, top};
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
          {"max", max_rule, 1, 1, {"dims", "keep_dims"}},
          {"global_avg_pool", global_avg_pool_rule},
          {"cumsum", cumsum_rule, 1, 1, {"dim"}},
          {"top_k", top_k_rule, 1, 1, {"k", "dim"}}};
}

}  // namespace shardplan
