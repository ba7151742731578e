// Takes the weights out of an ONNX file without parsing it.
#pragma once

#include <string>
#include <string_view>

namespace shardplan {

// Fields that are newer than some of the libraries that we build with.
constexpr int kOnnxNodeOverload = 8;
constexpr int kOnnxNodeMetadata = 9;
constexpr int kOnnxFunctionDefaults = 11;
constexpr int kOnnxFunctionValueInfo = 12;
constexpr int kOnnxFunctionOverload = 13;

// By its first fields, so that the start of a file is enough.
bool is_onnx(std::string_view content);

// The same model, where a tensor has data only if it is short enough to be a shape, an axis or a
// constant. The data that goes is never read. Throws BadInput if the file is damaged, or what is
// left would be past a limit.
std::string without_weights(std::string_view model);

}  // namespace shardplan
