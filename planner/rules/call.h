// One operator as its rule sees it: operands and attributes, with errors that name it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "planner/graph/graph.h"

namespace shardplan {

struct Call {
  const Operator& op;
  std::vector<const Tensor*> inputs;
  std::vector<const Tensor*> outputs;  // null where the shape is left to the rule

  int input_count() const { return count(inputs); }
  const Tensor& input(int index) const { return *inputs[index]; }
  const Shape& shape(int index) const { return inputs[index]->shape; }

  // These fail if the operand is not as asked.
  const Shape& shape_with_dims(int index, int least, int most = kMaxTensorDims) const;
  const Tensor& declared_output(int index) const;
  void expect_shape(int index, const Shape& expected) const;
  void expect_indices(int index) const;

  // These fail if the attribute has another type, or is missing and has no fallback.
  bool flag(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  double number(std::string_view name, std::optional<double> fallback = {}) const;
  double fraction(std::string_view name, std::optional<double> fallback = {}) const;
  std::string text(std::string_view name, std::optional<std::string> fallback = {}) const;
  std::vector<int64_t> integers(std::string_view name,
                                std::optional<std::vector<int64_t>> fallback = {}) const;

  // A dimension of input 0, counted from the end if negative.
  int dim(int64_t index) const;

  template <typename... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> cause, Args&&... args) const {
    fail_with(fmt::format(cause, std::forward<Args>(args)...));
  }
  [[noreturn]] void fail_with(std::string_view cause) const;
};

// For an operator of a finished graph, whose outputs all have their shapes.
Call call_of(const Graph& graph, const Operator& op);

}  // namespace shardplan
