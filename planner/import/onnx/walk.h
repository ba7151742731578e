// Lowers a model's nodes in order, through its functions and the branches that shapes decide.
#pragma once

#include <cstdint>
#include <stop_token>

#include "planner/import/onnx/inputs.h"
#include "planner/import/onnx/writer.h"

namespace shardplan::onnx_import {

constexpr int kMaxNesting = 32;

// Gives the model's outputs, with inputs of so many samples. Throws BadInput, naming the node.
Values walk_model(const Model& model, const Inputs& inputs, int64_t batch, Writer& writer,
                  const std::stop_token& stop);

}  // namespace shardplan::onnx_import
