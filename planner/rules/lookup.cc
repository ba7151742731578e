// Operators that read a table at given indices.
#include "planner/rules/families.h"

namespace shardplan {
namespace {

// table[rows, width], indices[...] -> [..., width]
Rule embedding_rule(const Call& call) {
  const Shape& table = call.shape_with_dims(0, 2, 2);
  call.expect_indices(1);
  Rule rule = {.linear_sets = {{0}}, .saved_inputs = {1}, .work = {.kernel = Kernel::kLookup}};
  const Dims indices = add_dims(rule, call.shape(1));
  const FactorId rows = add_factor(rule, table[0], FactorKind::kLookedUp);
  const FactorId width = add_factor(rule, table[1]);
  rule.inputs = {{{rows}, {width}}, indices};
  rule.outputs = {joined(indices, {{width}})};
  return rule;
}

}  // namespace

Family lookup_family() { return {{"embedding", embedding_rule, 2, 2}}; }

}  // namespace shardplan
