// Tells a model's parameters from its buffers, which the file does not, and names them.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "planner/import/onnx/value.h"

namespace shardplan::onnx_import {

// A node that reads a tensor, and as which of its inputs.
struct Reading {
  const Node* node = nullptr;
  int input = 0;
};

using Readings = std::unordered_map<std::string, std::vector<Reading>>;
Readings readings_in(const Body& body);

// Whether a floating initializer is trained.
bool is_trained(const Value& initializer, const std::vector<Reading>& readings);

// Whether a product takes the tensor as its weight or bias.
bool is_weight_of_product(const std::vector<Reading>& readings);

// The name itself, unless an exporter made it up: "onnx::MatMul_787" becomes
// "encoder.layer.0.attention.self.query.weight", after the module that reads it.
std::string parameter_name(const std::string& name, const std::vector<Reading>& readings);

}  // namespace shardplan::onnx_import
