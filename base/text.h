// Reading and writing the small pieces of text that flags and messages share.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shardplan {

// Without surrounding blanks.
std::string_view trim(std::string_view text);

// The pieces between separators, without surrounding blanks. Blank text has no pieces.
std::vector<std::string_view> split_text(std::string_view text, char separator);

std::string lower_case(std::string_view text);

// The whole text as a decimal integer, or nothing.
std::optional<int64_t> parse_integer(std::string_view text);

// A size of memory, in any letter case: "70GiB", "1.5 tb", "1000000". GB means GiB, as it does on a
// device's data sheet. Nothing for other text, or a size below zero or past 64 bits.
std::optional<int64_t> parse_bytes(std::string_view text);

// Shell-style matching: "*.q_proj.*" matches "layers.0.q_proj.weight".
bool matches_glob(const std::string& glob, const std::string& name);

// A user's text in quotes for a message: control characters escaped, and cut if long.
std::string in_quotes(std::string_view text);

// `did you mean "h100"?` for a near miss, and otherwise `choose from a, b, c`.
std::string suggestion(std::string_view wrong, std::span<const std::string> known);

// "1 node", "2 nodes"
std::string counted(int64_t number, std::string_view one, std::string_view many = "");

// "[8, 4096]"
std::string shape_text(std::span<const int64_t> shape);

// In the largest binary unit that fits: "1.5 MiB", "79.2 GiB".
std::string bytes_text(int64_t bytes);

}  // namespace shardplan
