// Operators that read a table at given indices.
#include "planner/rules/families.h"

namespace shardplan {
namespace {

// The indices' dimensions take the place of the table's `dim`.
Rule looking_up(const Call& call, int dim) {
  call.expect_indices(1);
  Rule rule = {.linear_sets = {{0}}, .saved_inputs = {1}, .work = {.kernel = Kernel::kLookup}};
  const Dims indices = add_dims(rule, call.shape(1));
  const Dims table = add_dims(rule, call.shape(0));
  rule.factors[table[dim][0]].kind = FactorKind::kLookedUp;
  rule.inputs = {table, indices};
  rule.outputs = {joined(joined({table.begin(), table.begin() + dim}, indices),
                         {table.begin() + dim + 1, table.end()})};
  return rule;
}

Rule gather_rule(const Call& call) { return looking_up(call, call.dim(call.integer("dim", 0))); }

// table[rows, width], indices[...] -> [..., width]
Rule embedding_rule(const Call& call) {
  call.shape_with_dims(0, 2, 2);
  return looking_up(call, 0);
}

// table[rows, width], indices[..., bag], weights[..., bag] -> [..., width]
// Bags of unequal length are padded, with a weight of zero.
Rule embedding_bag_rule(const Call& call) {
  const std::string mode = call.text("mode", "sum");
  if (mode != "sum" && (mode != "mean" || call.input_count() == 3)) {
    call.fail(R"(the attribute mode must be "sum", or without weights "mean")");
  }
  call.shape_with_dims(1, 1);
  Rule rule = embedding_rule(call);
  rule.factors[rule.inputs[1].back()[0]].kind = FactorKind::kReduced;
  rule.outputs[0].erase(rule.outputs[0].end() - 2);
  if (call.input_count() == 3) {
    call.expect_shape(2, call.shape(1));
    rule.inputs.push_back(rule.inputs[1]);
    rule.saved_inputs.push_back(2);
    if (call.input(2).needs_gradient) rule.saved_inputs.push_back(0);
  }
  return rule;
}

}  // namespace

Family lookup_family() {
  return {{"gather", gather_rule, 2, 2, {"dim"}},
          {"embedding", embedding_rule, 2, 2},
          {"embedding_bag", embedding_bag_rule, 2, 3, {"mode"}}};
}

}  // namespace shardplan
