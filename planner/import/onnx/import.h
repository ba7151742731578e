// An ONNX model as a graph.
#pragma once

#include <cstdint>
#include <map>
#include <stop_token>
#include <string>

#include "planner/import/hugging_face.h"
#include "planner/import/onnx/model.h"

namespace shardplan::onnx_import {

// The lengths for a model's symbolic dimensions. 0 is not given, except among the named ones.
struct Sizes {
  int64_t global_batch = 0;
  int64_t sequence_length = 0;
  std::map<std::string, int64_t> named;
};

// The operators are as the exporter spelt them; `canonical_of_export` fuses them. The batch may be
// smaller than the global one, if planning can resize it. Throws BadInput, naming the node or the
// dimension.
ImportedModel import_model(const Model& model, const Sizes& sizes,
                           const std::stop_token& stop = {});

}  // namespace shardplan::onnx_import
