// Operators that treat each element alone.
#include <cmath>
#include <numbers>

#include "base/errors.h"
#include "base/text.h"
#include "planner/import/onnx/step.h"

namespace shardplan::onnx_import {
namespace {

// A score this low is hidden from a softmax.
constexpr double kHidingScore = -1e4;

// The constants of gelu, which the file has rounded to its dtype, as the patterns know them.
double unrounded(double number, DType dtype) {
  const double precision = element_bytes(dtype) > 2 ? 0x1p-23 : 0x1p-8;
  for (const double exact :
       {std::numbers::sqrt2, 1 / std::numbers::sqrt2, std::sqrt(2 / std::numbers::pi), 0.044715}) {
    if (std::abs(number - exact) <= precision * exact) return exact;
  }
  return number;
}

// `number` as an attribute for an operator on `x`, if it can be one.
std::optional<double> scalar_for(const Value& x, const Value& number) {
  const std::optional<double> scalar = number.scalar();
  if (!scalar || !std::isfinite(*scalar) || number.rank() > x.rank()) return std::nullopt;
  if (x.is_constant() || !is_floating(x.dtype)) return std::nullopt;
  return unrounded(*scalar, number.dtype);
}

Value pointwise(const Step& step, std::string function, const Values& inputs, DType dtype) {
  return step.writer.apply(
      "pointwise", inputs,
      {{"function", std::move(function)}, {"dtype", std::string(dtype_name(dtype))}});
}

Values lower_function(const Step& step) {
  const std::string function = step.flag("fmod") ? "Fmod" : step.node.type;
  return {pointwise(step, function, step.given_inputs(), step.input().dtype)};
}

Values lower_predicate(const Step& step) {
  return {pointwise(step, step.node.type, step.given_inputs(), DType::kBool)};
}

// The kind has the operator's name.
Values lower_namesake(const Step& step) {
  return {step.writer.apply(lower_case(step.node.type), step.given_inputs())};
}

Value shifted(const Step& step, const Value& x, double amount) {
  return amount == 0 ? x : step.writer.apply("shift", {x}, {{"amount", amount}});
}

Values lower_add(const Step& step) {
  for (const int first : {0, 1}) {
    const Value& x = step.input(first);
    const Value& other = step.input(1 - first);
    if (const auto amount = scalar_for(x, other)) return {shifted(step, x, *amount)};
    if (other.rank() == 0 && other.scalar() == 0) return {x};
  }
  return lower_namesake(step);
}

Values lower_sub(const Step& step) {
  const Value& a = step.input(0);
  const Value& b = step.input(1);
  if (const auto amount = scalar_for(a, b)) return {shifted(step, a, -*amount)};
  if (const auto amount = scalar_for(b, a)) {
    return {shifted(step, step.writer.apply("neg", {b}), *amount)};
  }
  return lower_namesake(step);
}

Values lower_mul(const Step& step) {
  for (const int first : {0, 1}) {
    const Value& x = step.input(first);
    if (const auto factor = scalar_for(x, step.input(1 - first))) {
      return {step.writer.scale(x, *factor)};
    }
  }
  return lower_namesake(step);
}

Value power(const Step& step, const Value& x, double exponent) {
  return step.writer.apply("pow", {x}, {{"exponent", exponent}});
}

Values lower_div(const Step& step) {
  const Value& a = step.input(0);
  const Value& b = step.input(1);
  if (const auto divisor = scalar_for(a, b); divisor && *divisor != 0) {
    return {step.writer.scale(a, 1 / *divisor)};
  }
  if (const auto factor = scalar_for(b, a)) return {step.writer.scale(power(step, b, -1), *factor)};
  return lower_namesake(step);
}

Values lower_pow(const Step& step) {
  const auto exponent = scalar_for(step.input(0), step.input(1));
  return exponent ? Values{power(step, step.input(), *exponent)} : lower_function(step);
}

Values lower_reciprocal(const Step& step) {
  return step.input().is_constant() ? lower_function(step) : Values{power(step, step.input(), -1)};
}

Values lower_sum(const Step& step) {
  Value sum = step.input();
  for (int index = 1; index < count(step.inputs); ++index) {
    sum = step.writer.apply("add", {sum, step.input(index)});
  }
  return {step.node.type == "Mean" ? step.writer.scale(sum, 1.0 / count(step.inputs)) : sum};
}

bool is_written_by(const Value& value, std::string_view type) {
  return value.writer != nullptr && value.writer->type == type;
}

// Where(IsNaN(p), 0, p) gives zeros for a row of a softmax that is hidden throughout, as an
// attention kernel does by itself.
bool guards_softmax(const Step& step) {
  const Value& condition = step.input(0);
  return is_written_by(condition, "IsNaN") && is_written_by(step.input(2), "Softmax") &&
         condition.writer->inputs == std::vector{step.node.inputs[2]} &&
         step.input(1).scalar() == 0;
}

// A mask that overwrites scores becomes one that is added, as an attention kernel takes it.
Values lower_where(const Step& step) {
  if (guards_softmax(step)) return {step.input(2)};
  for (const int kept : {1, 2}) {
    const Value& scores = step.input(kept);
    const bool hides = step.input(3 - kept).scalar().value_or(0) <= kHidingScore;
    const bool are_scores = is_written_by(scores, "MatMul") || is_written_by(scores, "Div") ||
                            is_written_by(scores, "Mul");
    if (!hides || !are_scores || scores.is_constant() || scores.rank() != 4) continue;
    Values operands = step.given_inputs();
    operands[kept] = literal({}, scores.dtype, {0});
    return {step.writer.apply("add", {scores, step.writer.apply("where", operands)})};
  }
  return lower_namesake(step);
}

Values lower_clip(const Step& step) {
  if (step.has(1) && step.has(2)) {
    const DType dtype = step.input().dtype;
    if (step.input().is_constant()) {
      const Value raised = pointwise(step, "Max", {step.input(), step.input(1)}, dtype);
      return {pointwise(step, "Min", {raised, step.input(2)}, dtype)};
    }
  } else if (step.has(1) || step.has(2)) {
    return {pointwise(step, step.has(1) ? "Max" : "Min", step.given_inputs(), step.input().dtype)};
  }
  return lower_function(step);
}

Values lower_gelu(const Step& step) {
  const bool is_fast = step.node.type == "FastGelu";
  const Value x = step.has(1) ? step.writer.apply("add", step.given_inputs()) : step.input();
  return {step.writer.apply(
      "gelu", {x}, {{"approximate", step.text("approximate", is_fast ? "tanh" : "none")}})};
}

Values lower_swish(const Step& step) {
  if (step.number("alpha", 1) != 1) return lower_function(step);
  return {step.writer.apply("silu", {step.input()})};
}

// The activation of the first input, times the second.
Values lower_gated(const Step& step) {
  Step gate = step;
  gate.inputs.resize(1);
  const Values activated = step.node.type == "GeGLU" ? lower_gelu(gate) : lower_swish(gate);
  return {step.writer.apply("mul", {activated.front(), step.input(1)})};
}

Values lower_cast(const Step& step) {
  return {step.writer.cast(step.input(), dtype_of(step.integer("to")))};
}

Values lower_cast_like(const Step& step) {
  return {step.writer.cast(step.input(), step.input(1).dtype)};
}

Values lower_identity(const Step& step) { return {step.input()}; }

// It does nothing unless it was exported in training mode.
Values lower_dropout(const Step& step) {
  if (!step.has(2) || step.input(2).scalar() == 0) return {step.input()};
  const double probability = step.has(1) ? step.known_scalar(1) : 0.5;
  if (probability == 0) return {step.input()};
  return {step.writer.apply("dropout", {step.input()}, {{"probability", probability}})};
}

// A product with a triangle of ones.
Values lower_trilu(const Step& step) {
  const Value& x = step.input_with_dims(0, 2);
  const uint64_t diagonal = step.has(1) ? step.input(1).identity : 0;
  const Value triangle = opaque_constant({x.shape.end() - 2, x.shape.end()}, x.dtype,
                                         step.flag("upper", true) ? diagonal : ~diagonal);
  return {step.writer.apply("mul", {x, triangle})};
}

}  // namespace

Lowerings elementwise_lowerings() {
  Lowerings all = {{"Add", lower_add},
                   {"Sub", lower_sub},
                   {"Mul", lower_mul},
                   {"Div", lower_div},
                   {"Pow", lower_pow},
                   {"Reciprocal", lower_reciprocal},
                   {"Sum", lower_sum},
                   {"Mean", lower_sum},
                   {"Where", lower_where},
                   {"Clip", lower_clip},
                   {"Gelu", lower_gelu},
                   {"com.microsoft.Gelu", lower_gelu},
                   {"com.microsoft.BiasGelu", lower_gelu},
                   {"com.microsoft.FastGelu", lower_gelu},
                   {"Swish", lower_swish},
                   {"GeGLU", lower_gated},
                   {"SwiGLU", lower_gated},
                   {"Cast", lower_cast},
                   {"CastLike", lower_cast_like},
                   {"Identity", lower_identity},
                   {"Dropout", lower_dropout},
                   {"Trilu", lower_trilu}};
  for (const char* const type :
       {"Abs", "Cos", "Exp", "Log", "Neg", "Relu", "Sigmoid", "Sin", "Sqrt", "Tanh"}) {
    all.emplace(type, lower_namesake);
  }
  for (const char* const type :
       {"Acos",      "Acosh",      "Asin",       "Asinh",     "Atan",       "Atanh",
        "BitShift",  "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Ceil",
        "Celu",      "Cosh",       "Elu",        "Erf",       "Floor",      "HardSigmoid",
        "HardSwish", "LeakyRelu",  "Max",        "Min",       "Mish",       "Mod",
        "PRelu",     "Round",      "Selu",       "Shrink",    "Sign",       "Sinh",
        "Softplus",  "Expm1",      "Log1p",      "Softsign",  "Tan",        "ThresholdedRelu"}) {
    all.emplace(type, lower_function);
  }
  for (const char* const type : {"And", "Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN",
                                 "Less", "LessOrEqual", "Not", "Or", "Xor"}) {
    all.emplace(type, lower_predicate);
  }
  return all;
}

}  // namespace shardplan::onnx_import
