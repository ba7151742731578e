// Reading the file that holds a model.
#pragma once

#include <string>

#include "shardplan/v1/planning.pb.h"

namespace shardplan::cli {

// As file_at, but an ONNX model comes without its weights, and so may be of any size.
v1::File model_file_at(const std::string& path);

}  // namespace shardplan::cli
