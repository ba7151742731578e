// Matrix products.
#include "base/text.h"
#include "planner/rules/families.h"

namespace shardplan {
namespace {

Dims matrix_dims(FactorId rows, FactorId columns, bool transposed) {
  return transposed ? Dims{{columns}, {rows}} : Dims{{rows}, {columns}};
}

// x[..., in], weight[out, in], bias[out] -> [..., out]
Rule linear_rule(const Call& call) {
  const Shape& x = call.shape_with_dims(0, 1);
  const bool transposed = call.flag("transposed");
  const int64_t features = call.shape_with_dims(1, 2, 2)[transposed ? 1 : 0];
  Rule rule;
  const Dims rows = add_dims(rule, std::span(x).first(x.size() - 1));
  const FactorId in = add_factor(rule, x.back(), FactorKind::kReduced);
  const FactorId out = add_factor(rule, features);
  rule.inputs = {joined(rows, {{in}}), matrix_dims(out, in, transposed)};
  rule.outputs = {joined(rows, {{out}})};
  call.expect_shape(1, shape_of(rule, rule.inputs[1]));
  describe_product(call, rule, {{out}});
  return rule;
}

// a[..., m, k], b[..., k, n] -> [..., m, n]
Rule matmul_rule(const Call& call) {
  const Shape& a = call.shape_with_dims(0, 2);
  const Shape& b = call.shape_with_dims(1, 2);
  const bool transpose_a = call.flag("transpose_a");
  const bool transpose_b = call.flag("transpose_b");
  const auto rows = [](const Shape& shape, bool swap) { return shape.end()[swap ? -1 : -2]; };
  const auto columns = [&](const Shape& shape, bool swap) { return rows(shape, !swap); };
  if (columns(a, transpose_a) != rows(b, transpose_b)) {
    call.fail("{} and {} do not multiply: the contracted lengths are {} and {}", shape_text(a),
              shape_text(b), columns(a, transpose_a), rows(b, transpose_b));
  }
  const std::vector<Shape> stacks = {{a.begin(), a.end() - 2}, {b.begin(), b.end() - 2}};
  Rule rule;
  const Dims stack = add_dims(rule, broadcast_shape(call, stacks));
  const FactorId m = add_factor(rule, rows(a, transpose_a));
  const FactorId k = add_factor(rule, columns(a, transpose_a), FactorKind::kReduced);
  const FactorId n = add_factor(rule, columns(b, transpose_b));
  rule.inputs = {
      joined(broadcast_dims(call, rule, stack, stacks[0]), matrix_dims(m, k, transpose_a)),
      joined(broadcast_dims(call, rule, stack, stacks[1]), matrix_dims(k, n, transpose_b))};
  rule.outputs = {joined(stack, {{m}, {n}})};
  describe_product(call, rule);
  return rule;
}

}  // namespace

Family matmul_family() {
  return {{"linear", linear_rule, 2, 3, {"transposed"}},
          {"matmul", matmul_rule, 2, 2, {"transpose_a", "transpose_b"}}};
}

}  // namespace shardplan
