// Reading and writing the files that a command names. "-" is standard input or output.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shardplan::cli {

// Throws BadInput, naming the file, if it cannot be read or is too large to send.
std::string read_file(const std::string& path);

// A path, if one was given, and the flag or argument that gave it.
struct NamedPath {
  std::string_view flag;
  std::optional<std::string> path;
};

// Throws BadInput if an output would take the place of an input, or of another output.
void check_outputs(const std::vector<NamedPath>& outputs, std::vector<NamedPath> inputs);

// Replaces the file whole, or throws BadInput and leaves it as it was.
void write_file(const std::string& path, std::string_view content);

// To standard output. Throws if that takes only a part.
void print(std::string_view text);

}  // namespace shardplan::cli
