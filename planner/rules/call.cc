#include "planner/rules/call.h"

#include <cmath>

#include "base/text.h"

namespace shardplan {
namespace {

template <typename Value>
Value attribute_of(const Call& call, std::string_view name, std::optional<Value> fallback,
                   std::string_view expected) {
  const auto found = call.op.attributes.find(name);
  if (found == call.op.attributes.end()) {
    if (!fallback) call.fail("it needs the attribute {}, {}", name, expected);
    return std::move(*fallback);
  }
  const Value* value = std::get_if<Value>(&found->second);
  if (value == nullptr) call.fail("the attribute {} must be {}", name, expected);
  return *value;
}

const int64_t* integer_attribute(const Call& call, std::string_view name) {
  const auto found = call.op.attributes.find(name);
  return found == call.op.attributes.end() ? nullptr : std::get_if<int64_t>(&found->second);
}

}  // namespace

const Shape& Call::shape_with_dims(int index, int least, int most) const {
  if (count(shape(index)) < least || count(shape(index)) > most) {
    fail("input {} is {}, but must have {}{} dimensions", in_quotes(input(index).name),
         shape_text(shape(index)), least == most ? "" : "at least ", least);
  }
  return shape(index);
}

const Tensor& Call::declared_output(int index) const {
  if (outputs[index] == nullptr) fail("its output's shape must be declared among the tensors");
  return *outputs[index];
}

void Call::expect_shape(int index, const Shape& expected) const {
  if (shape(index) == expected) return;
  fail("input {} is {}, but must be {} to go with {}, which is {}", in_quotes(input(index).name),
       shape_text(shape(index)), shape_text(expected), in_quotes(input(0).name),
       shape_text(shape(0)));
}

void Call::expect_indices(int index) const {
  const DType dtype = input(index).dtype;
  if (dtype == DType::kInt32 || dtype == DType::kInt64) return;
  fail("input {} is {}, but must be int32 or int64", in_quotes(input(index).name),
       dtype_name(dtype));
}

bool Call::flag(std::string_view name) const {
  return attribute_of<bool>(*this, name, false, "true or false");
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return attribute_of(*this, name, fallback, "an integer");
}

double Call::number(std::string_view name, std::optional<double> fallback) const {
  if (const int64_t* whole = integer_attribute(*this, name)) return static_cast<double>(*whole);
  const double value = attribute_of(*this, name, fallback, "a number");
  if (!std::isfinite(value)) fail("the attribute {} must be finite", name);
  return value;
}

double Call::fraction(std::string_view name, std::optional<double> fallback) const {
  const double value = number(name, fallback);
  if (value < 0 || value >= 1) fail("the attribute {} is {}; give 0 to below 1", name, value);
  return value;
}

std::string Call::text(std::string_view name, std::optional<std::string> fallback) const {
  return attribute_of(*this, name, std::move(fallback), "a string");
}

std::vector<int64_t> Call::integers(std::string_view name,
                                    std::optional<std::vector<int64_t>> fallback) const {
  if (const int64_t* single = integer_attribute(*this, name)) return {*single};
  return attribute_of(*this, name, std::move(fallback), "a list of integers");
}

int Call::dim(int64_t index) const {
  const int dims = count(shape(0));
  if (index < -dims || index >= dims) {
    fail("there is no dimension {} in {}, which is {}", index, in_quotes(input(0).name),
         shape_text(shape(0)));
  }
  return static_cast<int>(index < 0 ? index + dims : index);
}

void Call::fail_with(std::string_view cause) const {
  refuse("operator {} of kind {}: {}", in_quotes(op.name), in_quotes(op.kind), cause);
}

Call call_of(const Graph& graph, const Operator& op) {
  Call call = {.op = op};
  for (const TensorId input : op.inputs) call.inputs.push_back(&graph.tensors[input]);
  for (const TensorId output : op.outputs) call.outputs.push_back(&graph.tensors[output]);
  return call;
}

}  // namespace shardplan
