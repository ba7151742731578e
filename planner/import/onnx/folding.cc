#include "planner/import/onnx/folding.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "base/errors.h"

namespace shardplan::onnx_import {
namespace {

using Index = std::vector<int64_t>;
using Formula = std::function<double(const Index&)>;

Index index_of(int64_t offset, const Shape& shape) {
  Index index(shape.size());
  for (int dim = count(shape) - 1; dim >= 0; --dim) {
    index[dim] = offset % shape[dim];
    offset /= shape[dim];
  }
  return index;
}

// The value broadcasts to an index with more dimensions.
double element_at(const Value& value, const Index& index) {
  int64_t offset = 0;
  for (int dim = 0; dim < value.rank(); ++dim) {
    const int64_t length = value.shape[dim];
    offset = (offset * length) + (index[count(index) - value.rank() + dim] % length);
  }
  return value.elements ? (*value.elements)[offset] : 0;
}

double truth(bool holds) { return holds ? 1 : 0; }

using Arithmetic = double (*)(const Elements&);

// By kind, or for `pointwise` by function. Each has been given as many operands as it takes.
const std::map<std::string, Arithmetic, std::less<>>& arithmetic() {
  using X = const Elements&;
  static const std::map<std::string, Arithmetic, std::less<>> functions = {
      {"expand", [](X x) { return x[0]; }},
      {"cast", [](X x) { return x[0]; }},
      {"add", [](X x) { return x[0] + x[1]; }},
      {"sub", [](X x) { return x[0] - x[1]; }},
      {"mul", [](X x) { return x[0] * x[1]; }},
      {"div", [](X x) { return x[0] / x[1]; }},
      {"neg", [](X x) { return -x[0]; }},
      {"abs", [](X x) { return std::abs(x[0]); }},
      {"sqrt", [](X x) { return std::sqrt(x[0]); }},
      {"log", [](X x) { return std::log(x[0]); }},
      {"exp", [](X x) { return std::exp(x[0]); }},
      {"where", [](X x) { return x[0] != 0 ? x[1] : x[2]; }},
      {"Pow", [](X x) { return std::pow(x.front(), x.back()); }},
      {"Reciprocal", [](X x) { return 1 / x[0]; }},
      {"Floor", [](X x) { return std::floor(x[0]); }},
      {"Ceil", [](X x) { return std::ceil(x[0]); }},
      {"Round", [](X x) { return std::nearbyint(x[0]); }},
      {"Mod", [](X x) { return x.front() - (x.back() * std::floor(x.front() / x.back())); }},
      {"Fmod", [](X x) { return std::fmod(x.front(), x.back()); }},
      {"Min", [](X x) { return std::ranges::min(x); }},
      {"Max", [](X x) { return std::ranges::max(x); }},
      {"Not", [](X x) { return truth(x[0] == 0); }},
      {"And", [](X x) { return truth(x.front() != 0 && x.back() != 0); }},
      {"Or", [](X x) { return truth(x.front() != 0 || x.back() != 0); }},
      {"Xor", [](X x) { return truth((x.front() != 0) != (x.back() != 0)); }},
      {"Equal", [](X x) { return truth(x.front() == x.back()); }},
      {"Less", [](X x) { return truth(x.front() < x.back()); }},
      {"LessOrEqual", [](X x) { return truth(x.front() <= x.back()); }},
      {"Greater", [](X x) { return truth(x.front() > x.back()); }},
      {"GreaterOrEqual", [](X x) { return truth(x.front() >= x.back()); }}};
  return functions;
}

double gathered(const Call& call, const Values& inputs, const Index& index) {
  const int dim = call.dim(call.integer("dim", 0));
  const auto first = index.begin() + dim;
  const auto last = first + inputs[1].rank();
  const int64_t place = to_integer(element_at(inputs[1], {first, last}));
  const int64_t length = inputs[0].shape[dim];
  if (place < -length || place >= length) refuse("there is no index {} among {}", place, length);
  Index source(index.begin(), first);
  source.push_back(place < 0 ? place + length : place);
  source.insert(source.end(), last, index.end());
  return element_at(inputs[0], source);
}

double concatenated(const Call& call, const Values& inputs, Index index) {
  const int dim = call.dim(call.integer("dim"));
  auto piece = inputs.begin();
  for (; index[dim] >= piece->shape[dim]; ++piece) index[dim] -= piece->shape[dim];
  return element_at(*piece, index);
}

double sliced(const Call& call, const Values& inputs, Index index) {
  int64_t& place = index[call.dim(call.integer("dim"))];
  place = call.integer("start") + (place * call.integer("step", 1));
  return element_at(inputs[0], index);
}

double transposed(const Call& call, const Values& inputs, const Index& index) {
  const Shape order = call.integers("order");
  Index source(index.size());
  for (int dim = 0; dim < count(index); ++dim) source[call.dim(order[dim])] = index[dim];
  return element_at(inputs[0], source);
}

Formula formula_of(const Call& call, const Values& inputs) {
  const std::string& kind = call.op.kind;
  if (kind == "gather" || kind == "embedding") {
    return [&](const Index& index) { return gathered(call, inputs, index); };
  }
  if (kind == "concat")
    return [&](const Index& index) { return concatenated(call, inputs, index); };
  if (kind == "slice") return [&](const Index& index) { return sliced(call, inputs, index); };
  if (kind == "transpose") {
    return [&](const Index& index) { return transposed(call, inputs, index); };
  }
  const auto found = arithmetic().find(kind == "pointwise" ? call.text("function") : kind);
  if (found == arithmetic().end()) return {};
  return [&inputs, compute = found->second](const Index& index) {
    Elements operands;
    operands.reserve(inputs.size());
    for (const Value& input : inputs) operands.push_back(element_at(input, index));
    return compute(operands);
  };
}

double rounded_to(DType dtype, double number) {
  if (dtype == DType::kBool) return truth(number != 0);
  return is_floating(dtype) ? number : std::trunc(number);
}

}  // namespace

std::optional<Elements> folded(const Call& call, const Values& inputs, const Tensor& result) {
  const auto is_known = [](const Value& input) { return input.elements.has_value(); };
  const int64_t size = product(result.shape);
  if (size > kMostKnownElements || !std::ranges::all_of(inputs, is_known)) return std::nullopt;
  const Formula formula = formula_of(call, inputs);
  if (!formula) return std::nullopt;
  Elements elements(size);
  for (int64_t offset = 0; offset < size; ++offset) {
    elements[offset] = rounded_to(result.dtype, formula(index_of(offset, result.shape)));
  }
  return elements;
}

}  // namespace shardplan::onnx_import
