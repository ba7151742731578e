#include "planner/rules/rule.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

namespace shardplan {
namespace {

// A letter while they last, and then the factor's number, as in <52>.
std::string factor_name(FactorId factor) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return factor < count(kLetters) ? std::string{kLetters[factor]} : fmt::format("<{}>", factor);
}

// A dimension of several factors is in brackets, and one of none is "1".
std::string operands_text(const std::vector<Dims>& operands) {
  std::string text;
  for (const Dims& dims : operands) {
    if (&dims != operands.data()) text += ',';
    for (const Dim& dim : dims) {
      std::string letters;
      for (const FactorId factor : dim) letters += factor_name(factor);
      text +=
          dim.empty() ? "1" : fmt::format(fmt::runtime(dim.size() > 1 ? "({})" : "{}"), letters);
    }
  }
  return text;
}

}  // namespace

FactorId add_factor(Rule& rule, int64_t size, FactorKind kind) {
  rule.factors.push_back({.size = size, .kind = kind});
  return count(rule.factors) - 1;
}

Shape shape_of(const Rule& rule, const Dims& dims) {
  Shape shape;
  for (const Dim& dim : dims) {
    int64_t length = 1;
    for (const FactorId factor : dim) length = checked_multiply(length, rule.factors[factor].size);
    shape.push_back(length);
  }
  return shape;
}

bool has_factor(const Dims& dims, FactorId factor) {
  return std::ranges::any_of(
      dims, [&](const Dim& dim) { return std::ranges::find(dim, factor) != dim.end(); });
}

std::string to_text(const Rule& rule) {
  constexpr std::array<std::pair<FactorKind, std::string_view>, 5> kKinds = {
      {{FactorKind::kReduced, "reduced"},
       {FactorKind::kLookedUp, "looked_up"},
       {FactorKind::kNormalized, "normalized"},
       {FactorKind::kWindowed, "windowed"},
       {FactorKind::kWhole, "whole"}}};
  std::string text = operands_text(rule.inputs) + "->" + operands_text(rule.outputs);
  for (const auto& [kind, name] : kKinds) {
    std::string letters;
    for (FactorId factor = 0; factor < count(rule.factors); ++factor) {
      if (rule.factors[factor].kind == kind) letters += factor_name(factor);
    }
    if (!letters.empty()) text += fmt::format(" {}={}", name, letters);
  }
  return text;
}

}  // namespace shardplan
