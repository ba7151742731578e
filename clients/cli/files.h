// Reading and writing the files that a command names. "-" is standard input or output.
#pragma once

#include <string>
#include <string_view>

namespace shardplan::cli {

// Throws BadInput, naming the file, if it cannot be read or is too large to send.
std::string read_file(const std::string& path);

// Replaces the file whole, or throws BadInput and leaves it as it was.
void write_file(const std::string& path, std::string_view content);

// To standard output. Throws if that takes only a part.
void print(std::string_view text);

}  // namespace shardplan::cli
