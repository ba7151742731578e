#include "planner/import/onnx/weights.h"

#include <algorithm>

namespace shardplan::onnx_import {
namespace {

bool feeds_product(const Reading& reading) {
  const std::string& type = reading.node->type;
  return reading.input > 0 &&
         (type == "MatMul" || type == "Gemm" || type == "Conv" || type == "ConvTranspose");
}

bool feeds_buffer(const Reading& reading) {
  const std::string& type = reading.node->type;
  return (type == "RotaryEmbedding" && reading.input > 0) ||
         (type == "Attention" && reading.input == 3) || type == "Cos" || type == "Sin";
}

bool feeds_arithmetic(const Reading& reading) {
  const std::string& type = reading.node->type;
  return type == "Add" || type == "Mul" || type == "Where";
}

// As the scales of a resize are, or the mean of an image's pixels.
bool feeds_preparation(const Reading& reading) {
  const std::string& type = reading.node->type;
  return type == "Concat" || type == "Sub" || type == "Div";
}

}  // namespace

Readings readings_in(const Body& body) {
  Readings readings;
  for (const Node& node : body.nodes) {
    for (int input = 0; input < count(node.inputs); ++input) {
      readings[node.inputs[input]].push_back({&node, input});
    }
  }
  return readings;
}

bool is_weight_of_product(const std::vector<Reading>& readings) {
  return std::ranges::any_of(readings, feeds_product);
}

// A mask or a table of angles that the exporter computed has no module's name, and every layer
// applies it to its heads.
bool is_trained(const Value& initializer, const std::vector<Reading>& readings) {
  const std::string& name = initializer.name;
  if (initializer.is_empty() || std::ranges::any_of(readings, feeds_buffer)) return false;
  for (const char* const ending : {"inv_freq", "cos_cached", "sin_cached"}) {
    if (name.ends_with(ending)) return false;
  }
  const bool has_module = name.find('.') != std::string::npos && !name.starts_with('/');
  if (product(initializer.shape) == 1) {
    return is_weight_of_product(readings) || (has_module && initializer.rank() > 0);
  }
  if (!has_module && initializer.elements && std::ranges::all_of(readings, feeds_preparation)) {
    return false;
  }
  return has_module || initializer.rank() < 4 || readings.size() < 2 ||
         !std::ranges::all_of(readings, feeds_arithmetic);
}

std::string parameter_name(const std::string& name, const std::vector<Reading>& readings) {
  const bool is_made_up = name.starts_with("onnx::") || name.starts_with("val_");
  const auto reading = std::ranges::find_if(readings, feeds_product);
  if (!is_made_up || reading == readings.end() || reading->node->module.empty()) return name;
  return reading->node->module + (reading->input == 1 ? ".weight" : ".bias");
}

}  // namespace shardplan::onnx_import
