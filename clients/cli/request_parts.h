// From flags to the parts that several requests share.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "shardplan/v1/planning.pb.h"

namespace shardplan::cli {

// Throws BadInput if it cannot be read.
v1::File file_at(const std::string& path);

// A file if the text looks like a path, and otherwise a preset.
v1::ClusterSource cluster_source(const std::string& text);

// A flag's size, such as 70GiB, in bytes.
int64_t size_of_flag(const std::string& text, std::string_view flag);

double seconds_since(std::chrono::steady_clock::time_point start);

// What --time-limit leaves to the server, of a command that began at `start`.
double seconds_left(double limit, std::chrono::steady_clock::time_point start);

}  // namespace shardplan::cli
