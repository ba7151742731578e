// Reading an ONNX file. Only the library's messages are used: its checker and its shape inference
// know nothing past opset 17.
#pragma once

#include <stop_token>
#include <string_view>

#include "planner/import/onnx/import.h"

namespace shardplan {

// Throws BadInput if the file is damaged or past a limit. It opens no external data.
onnx_import::Model parse_onnx(std::string_view content, const std::stop_token& stop = {});

}  // namespace shardplan
