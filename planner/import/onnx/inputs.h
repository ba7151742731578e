// A model's inputs, and the lengths of the dimensions that they leave open.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "planner/import/onnx/import.h"

namespace shardplan::onnx_import {

class Inputs {
 public:
  // Throws BadInput, naming the flag, unless `sizes` gives every symbol a length and no other.
  Inputs(const Body& body, const Sizes& sizes);

  int64_t batch() const { return batch_; }  // as asked for, or as the file fixes it
  bool has_open_batch() const { return !batch_symbols_.empty(); }

  std::vector<Tensor> tensors(int64_t batch) const;

  // Nothing if the tensor has a dimension that the inputs do not settle.
  std::optional<Shape> shape_of(const Declared& declared, int64_t batch) const;

 private:
  struct Input {
    std::string name;
    DType dtype = DType::kFloat32;
    std::vector<Length> shape;  // an open length always has a symbol
    bool has_channels_first = false;
  };

  void read_inputs(const Body& body);
  void find_roles();
  void settle_batch(const Sizes& sizes);
  void check_known(const Sizes& sizes) const;
  void check_settled() const;
  std::optional<int64_t> length_of(const Length& length, int64_t batch) const;
  std::optional<int> batch_dim(const Input& input) const;
  std::optional<int> sequence_dim(const Input& input) const;

  std::vector<Input> inputs_;
  std::set<std::string> batch_symbols_;
  std::set<std::string> sequence_symbols_;
  std::map<std::string, int64_t> lengths_;
  int64_t batch_ = 1;
};

}  // namespace shardplan::onnx_import
