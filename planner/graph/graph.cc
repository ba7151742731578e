#include "planner/graph/graph.h"

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan {
namespace {

struct DTypeFacts {
  std::string_view name;
  int bytes = 0;
};

// In the order of the enum.
constexpr std::array<DTypeFacts, 8> kDTypes = {{{"bool", 1},
                                                {"uint8", 1},
                                                {"int32", 4},
                                                {"int64", 8},
                                                {"float16", 2},
                                                {"bfloat16", 2},
                                                {"float32", 4},
                                                {"float64", 8}}};

std::optional<int64_t> declared_length(const Graph& graph, std::optional<int> Tensor::* declared) {
  for (const Tensor& tensor : graph.tensors) {
    if (const std::optional<int> dim = tensor.*declared) return tensor.shape[*dim];
  }
  return std::nullopt;
}

}  // namespace

int element_bytes(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].bytes; }

bool is_floating(DType dtype) { return dtype >= DType::kFloat16; }

std::string_view dtype_name(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].name; }

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kDTypes, lower_case(name), &DTypeFacts::name);
  if (found != kDTypes.end()) return static_cast<DType>(found - kDTypes.begin());
  std::vector<std::string> names(kDTypes.size());
  std::ranges::transform(kDTypes, names.begin(), &DTypeFacts::name);
  refuse("there is no dtype {}; {}", in_quotes(name), suggestion(name, names));
}

int64_t parameter_count(const Graph& graph) {
  int64_t total = 0;
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.kind == TensorKind::kParameter) total = checked_add(total, product(tensor.shape));
  }
  return total;
}

std::optional<int64_t> batch_length(const Graph& graph) {
  return declared_length(graph, &Tensor::batch_dim);
}

std::optional<int64_t> sequence_length(const Graph& graph) {
  return declared_length(graph, &Tensor::sequence_dim);
}

std::vector<OperatorId> producers(const Graph& graph) {
  std::vector<OperatorId> producer(graph.tensors.size(), kNoOperator);
  for (OperatorId op = 0; op < count(graph.operators); ++op) {
    for (const TensorId output : graph.operators[op].outputs) producer[output] = op;
  }
  return producer;
}

}  // namespace shardplan
