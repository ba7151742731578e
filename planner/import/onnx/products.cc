// Matrix products.
#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "planner/import/onnx/step.h"

namespace shardplan::onnx_import {
namespace {

// A vector counts as a matrix of one row or column, which the result then lacks.
Values lower_matmul(const Step& step) {
  Writer& writer = step.writer;
  const Value& a = step.input_with_dims(0, 1);
  const Value& b = step.input_with_dims(1, 1);
  const Value right = b.rank() == 1 ? writer.reshape(b, {b.shape[0], 1}) : b;
  const bool adds_row = a.rank() == 1 && right.rank() > 2;
  const Value left = adds_row ? writer.reshape(a, {1, a.shape[0]}) : a;
  const Value result = right.rank() == 2
                           ? writer.apply("linear", {left, right}, {{"transposed", true}})
                           : writer.apply("matmul", {left, right});
  Shape shape = result.shape;
  if (adds_row) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return {writer.reshape(result, shape)};
}

// alpha * a @ b + beta * c
Values lower_gemm(const Step& step) {
  Writer& writer = step.writer;
  const Value& a = step.input_with_dims(0, 1);
  const Value& b = step.input_with_dims(1, 2, 2);
  const bool is_out_by_in = step.flag("transB");
  const double alpha = step.number("alpha", 1);
  const double beta = step.number("beta", 1);
  Shape order = dims_between(0, a.rank());
  if (step.flag("transA") && a.rank() > 1) std::swap(order.end()[-2], order.end()[-1]);
  Values operands = {writer.transpose(a, order), b};
  const bool has_bias = step.has(2) && alpha == 1 && beta == 1 &&
                        step.input(2).shape == Shape{b.shape[is_out_by_in ? 0 : 1]};
  if (has_bias) operands.push_back(step.input(2));
  const Value result =
      writer.scale(writer.apply("linear", operands, {{"transposed", !is_out_by_in}}), alpha);
  if (has_bias || !step.has(2) || beta == 0) return {result};
  return {writer.apply("add", {result, writer.scale(step.input(2), beta)})};
}

// An operand of an einsum, with a letter for each dimension.
struct Term {
  Value value;
  std::string letters;
};

// Those of `letters` that are among `others`, or with `among` false those that are not.
std::string letters_where(std::string letters, const std::string& others, bool among) {
  std::erase_if(letters,
                [&](char letter) { return (others.find(letter) != std::string::npos) != among; });
  return letters;
}

Shape dims_of(const Term& term, const std::string& letters) {
  Shape dims;
  for (const char letter : letters) dims.push_back(static_cast<int64_t>(term.letters.find(letter)));
  return dims;
}

Shape lengths_of(const Term& term, const std::string& letters) {
  Shape lengths = dims_of(term, letters);
  for (int64_t& length : lengths) length = term.value.shape[length];
  return lengths;
}

Term summed_to(Writer& writer, const Term& term, const std::string& kept) {
  const std::string summed = letters_where(term.letters, kept, false);
  if (summed.empty()) return term;
  return {writer.apply("sum", {term.value}, {{"dims", dims_of(term, summed)}}),
          letters_where(term.letters, kept, true)};
}

// As [stack..., rows, columns].
Value as_matrices(Writer& writer, const Term& term, const std::string& stack,
                  const std::string& rows, const std::string& columns) {
  Shape shape = lengths_of(term, stack);
  shape.push_back(product(lengths_of(term, rows)));
  shape.push_back(product(lengths_of(term, columns)));
  return writer.reshape(writer.transpose(term.value, dims_of(term, stack + rows + columns)), shape);
}

Term contracted(Writer& writer, const Term& first, const Term& second, const std::string& kept) {
  const Term a = summed_to(writer, first, second.letters + kept);
  const Term b = summed_to(writer, second, a.letters + kept);
  const std::string shared = letters_where(a.letters, b.letters, true);
  const std::string stack = letters_where(shared, kept, true);
  const std::string inner = letters_where(shared, kept, false);
  const std::string rows = letters_where(a.letters, shared, false);
  const std::string columns = letters_where(b.letters, shared, false);
  const Value result = writer.apply("matmul", {as_matrices(writer, a, stack, rows, inner),
                                               as_matrices(writer, b, stack, inner, columns)});
  Shape shape(result.shape.begin(), result.shape.end() - 2);
  for (const int64_t length : lengths_of(a, rows)) shape.push_back(length);
  for (const int64_t length : lengths_of(b, columns)) shape.push_back(length);
  return {writer.reshape(result, shape), stack + rows + columns};
}

// Gives the dimensions that an ellipsis stands for letters of their own, from the last.
std::string without_ellipsis(std::string letters, int dims) {
  constexpr std::string_view kSpare = "0123456789+-";
  const size_t dots = letters.find("...");
  if (dots == std::string::npos) return letters;
  return letters.replace(dots, 3, kSpare.substr(kSpare.size() - std::max(dims, 0)));
}

bool repeats_a_letter(std::string letters) {
  std::ranges::sort(letters);
  return std::ranges::adjacent_find(letters) != letters.end();
}

Values lower_einsum(const Step& step) {
  constexpr size_t kLongestEquation = 256;
  std::string equation = step.text("equation", "");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow);
  const std::vector<std::string_view> operands = split_text(left, ',');
  if (operands.empty() || operands.size() != step.inputs.size() ||
      equation.size() > kLongestEquation) {
    refuse("the equation {} does not go with {} inputs", in_quotes(equation), step.inputs.size());
  }
  std::vector<Term> terms;
  std::string all;
  int most_dots = 0;
  for (const std::string_view letters : operands) {
    const Value& x = step.input(count(terms));
    const int dots = letters.find("...") == std::string::npos ? 0 : x.rank() - count(letters) + 3;
    most_dots = std::max(most_dots, dots);
    const Term& term = terms.emplace_back(Term{x, without_ellipsis(std::string(letters), dots)});
    if (count(term.letters) != x.rank() || repeats_a_letter(term.letters)) {
      refuse("{} must name each dimension of {} once", in_quotes(letters), shape_text(x.shape));
    }
    all += term.letters;
  }
  std::string implied = left;
  std::erase_if(implied, [&](char letter) { return std::ranges::count(all, letter) != 1; });
  std::ranges::sort(implied);
  const std::string result = without_ellipsis(
      arrow == std::string::npos ? "..." + implied : equation.substr(arrow + 2), most_dots);
  if (repeats_a_letter(result) || !letters_where(result, all, false).empty()) {
    refuse("the result of {} must name its inputs' dimensions, each once", in_quotes(equation));
  }
  Term total = terms.front();
  all.erase(0, total.letters.size());
  for (int index = 1; index < count(terms); ++index) {
    all.erase(0, terms[index].letters.size());
    total = contracted(step.writer, total, terms[index], result + all);
  }
  total = summed_to(step.writer, total, result);
  return {step.writer.transpose(total.value, dims_of(total, result))};
}

}  // namespace

Lowerings product_lowerings() {
  return {{"MatMul", lower_matmul}, {"Gemm", lower_gemm}, {"Einsum", lower_einsum}};
}

}  // namespace shardplan::onnx_import
