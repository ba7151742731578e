// The tanh form of gelu, as GPT-2 writes it out, and both forms as exporters do.
#include <cmath>
#include <numbers>

#include "planner/canonical/patterns.h"

namespace shardplan::rewriting {
namespace {

constexpr double kCubicWeight = 0.044715;

// The x of 1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)).
Value match_gelu_gate(Value gate) {
  const Value angle = gate.inner("shift").with("amount", 1).input().inner("tanh").input();
  const Value sum = angle.inner("scale").with("factor", std::sqrt(2 / std::numbers::pi)).input();
  for (const auto& [x, cubic] : sum.inner("add").either_order()) {
    const Value cube = cubic.inner("scale").with("factor", kCubicWeight).input();
    if (cube.inner("pow").with("exponent", 3).input() == x) return x;
  }
  return {};
}

// The x of 1 + erf(x / sqrt(2)).
Value match_erf_gate(Value gate) {
  const Value erf = gate.inner("shift").with("amount", 1).input().inner("pointwise");
  if (!erf || erf.call().text("function") != "Erf" || erf.input(1)) return {};
  return erf.input().inner("scale").with("factor", 1 / std::numbers::sqrt2).input();
}

// What a value is half of.
Value doubled(Value half) { return half.inner("scale").with("factor", 0.5).input(); }

}  // namespace

// (0.5 * x) * gate(x)
void fuse_gelu(Draft& draft, Value root) {
  for (const auto& [half, gate] : root.by("mul").either_order()) {
    const Value x = half.inner("scale").with("factor", 0.5).input();
    if (!x || match_gelu_gate(gate) != x || !is_floating(x.dtype())) continue;
    draft.replace({"gelu", {x.id()}, {{"approximate", std::string("tanh")}}});
    return;
  }
}

// x * gate(x), with the half on either factor or on the product.
void fuse_exported_gelu(Draft& draft, Value root) {
  const auto fuse = [&](Value x, Value gate) {
    const bool is_exact = match_erf_gate(gate) == x;
    if (!x || !is_floating(x.dtype()) || (!is_exact && match_gelu_gate(gate) != x)) return false;
    draft.replace({"gelu", {x.id()}, {{"approximate", std::string(is_exact ? "none" : "tanh")}}});
    return true;
  };
  const Value halved = root.by("scale").with("factor", 0.5).input().inner("mul");
  for (const auto& [x, gate] : halved.either_order()) {
    if (fuse(x, gate)) return;
  }
  for (const auto& [x, gate] : root.by("mul").either_order()) {
    if (fuse(doubled(x), gate) || fuse(x, doubled(gate))) return;
  }
}

}  // namespace shardplan::rewriting
