// Computes the short constants that exporters derive shapes from.
#pragma once

#include <optional>

#include "planner/import/onnx/value.h"
#include "planner/rules/call.h"

namespace shardplan::onnx_import {

// The elements of the operator's only output, which its rule has found to be as `result` is.
// Nothing if that is long, an input's elements are unknown, or shapes have no use for the kind.
std::optional<Elements> folded(const Call& call, const Values& inputs, const Tensor& result);

}  // namespace shardplan::onnx_import
