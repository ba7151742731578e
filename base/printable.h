#pragma once

#include <string>
#include <string_view>

namespace shardplan {

// Escapes control characters and invalid UTF-8, and nothing else. The result is safe on a terminal,
// on one line of a log, and in a protobuf string.
std::string printable(std::string_view text);

}  // namespace shardplan
