// From flags to the parts that several requests share.
#pragma once

#include <string>

#include "shardplan/v1/planning.pb.h"

namespace shardplan::cli {

// Throws BadInput if it cannot be read.
v1::File file_at(const std::string& path);

// A file if the text looks like a path, and otherwise a preset.
v1::ClusterSource cluster_source(const std::string& text);

// "bf16" is "bfloat16". Other names are left for the server to judge.
std::string dtype_of(const std::string& precision);

}  // namespace shardplan::cli
