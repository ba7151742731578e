#include "planner/import/onnx/step.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan::onnx_import {

const Value& Step::input(int index) const {
  if (index < count(inputs)) {
    if (const std::optional<Value>& value = inputs[index]) return *value;
  }
  refuse("it needs an input {}", index);
}

const Value& Step::input_with_dims(int index, int least, int most) const {
  const Value& value = input(index);
  if (value.rank() < least || value.rank() > most || value.is_empty()) {
    refuse("input {} is {}, but must have elements in {} to {} dimensions", in_quotes(value.name),
           shape_text(value.shape), least, most);
  }
  return value;
}

Values Step::given_inputs() const {
  Values given = {input()};
  for (int index = 1; index < count(inputs); ++index) {
    if (has(index)) given.push_back(input(index));
  }
  return given;
}

const Elements& Step::known(int index) const {
  const Value& value = input(index);
  if (value.elements) return *value.elements;
  if (!value.is_constant()) {
    refuse("its result's shape depends on the data in {}, and a plan needs fixed shapes",
           in_quotes(value.name));
  }
  refuse(
      "it needs the elements of {}, which are external data, over {}, or not arithmetic on shapes",
      in_quotes(value.name), kMostKnownElements);
}

double Step::known_scalar(int index) const {
  const Elements& elements = known(index);
  if (elements.size() != 1) refuse("{} must be one number", in_quotes(input(index).name));
  return elements.front();
}

double Step::number(std::string_view name, std::optional<double> fallback) const {
  const auto found = attributes.find(name);
  if (found == attributes.end() && fallback) return *fallback;
  if (found == attributes.end() || found->second->numbers.size() != 1) {
    refuse("it needs a number for the attribute {}", name);
  }
  return found->second->numbers.front();
}

int64_t Step::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return !attributes.contains(name) && fallback ? *fallback : to_integer(number(name));
}

bool Step::flag(std::string_view name, bool fallback) const {
  return attributes.contains(name) ? integer(name) != 0 : fallback;
}

std::string Step::text(std::string_view name, std::string_view fallback) const {
  const auto found = attributes.find(name);
  return found == attributes.end() ? std::string(fallback) : found->second->text;
}

Shape Step::integers(std::string_view name, std::optional<Shape> fallback) const {
  const auto found = attributes.find(name);
  if (found != attributes.end()) return to_integers(found->second->numbers);
  if (!fallback) refuse("it needs a list of {}", name);
  return std::move(*fallback);
}

Shape Step::list(std::string_view name, int index, std::optional<Shape> fallback) const {
  return has(index) ? to_integers(known(index)) : integers(name, std::move(fallback));
}

int Step::axis(std::optional<int64_t> fallback) const {
  return dim_among(integer("axis", fallback), input().rank());
}

int dim_among(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) refuse("there is no axis {} among {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape dims_among(Shape axes, int rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = dim_among(*axis, rank);
    if (std::find(axes.begin(), axis, *axis) != axis) refuse("it names axis {} twice", *axis);
  }
  return axes;
}

Shape dims_between(int first, int end) {
  Shape dims(std::max(end - first, 0));
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

}  // namespace shardplan::onnx_import
