// Writes a graph's operators, and folds those that read only constants.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "planner/import/onnx/value.h"

namespace shardplan::onnx_import {

// The shapes of the constants that operators read, by name.
using ConstantShapes = std::map<std::string, Shape>;

// Every method throws BadInput if the kind's rule refuses the operands.
class Writer {
 public:
  // `with_other_batch` comes from writing the same model with another batch. A constant whose shape
  // differs there is written for one sample and expanded, so that the graph can be resized.
  explicit Writer(ConstantShapes with_other_batch);

  Value input(Tensor tensor);

  // What is written next is named after `name`.
  void begin(std::string name);
  void name_result(Value& value, const std::string& name);

  Value apply(std::string kind, const Values& inputs, Attributes attributes = {});

  // `declared` has an entry for each output, with a shape and dtype unless the rule tells them.
  Values apply_many(std::string kind, const Values& inputs, Attributes attributes,
                    const std::vector<std::optional<Tensor>>& declared);

  // These write nothing where nothing would change.
  Value reshape(const Value& x, const Shape& shape);
  Value expand(const Value& x, const Shape& shape);
  Value transpose(const Value& x, const Shape& order);
  Value cast(const Value& x, DType dtype);
  Value slice(const Value& x, int dim, int64_t start, int64_t end, int64_t step = 1);
  Value scale(const Value& x, double factor);

  // An operator that the planner knows only by how it splits. Dimension d of the result follows
  // dimension `sources[d]` of x, or with kWhole cannot be split, as x's other dimensions cannot.
  static constexpr int kWhole = -1;
  Value mapped(std::string kind, const Value& x, const Shape& shape, DType dtype,
               const std::vector<int>& sources);

  // Likewise, where only the given dimensions are whole and may change their lengths.
  Value along(std::string kind, const Value& x, const Shape& shape, DType dtype, const Shape& dims);

  const ConstantShapes& constant_shapes() const { return constant_shapes_; }
  Graph finish(std::string name, const Values& outputs) const;

 private:
  std::string next_name(std::string_view role);
  TensorId add_tensor(Tensor tensor);
  TensorId tensor_for(const Value& value);

  ConstantShapes with_other_batch_;
  ConstantShapes constant_shapes_;
  Graph graph_;  // with names that may repeat, and none for its operators
  std::unordered_map<uint64_t, TensorId> written_;  // by identity
  std::string stem_;
  int steps_ = 0;
  TensorId first_new_ = 0;
};

}  // namespace shardplan::onnx_import
