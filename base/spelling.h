// Telling a slip of the fingers from another word.
#pragma once

#include <cstddef>
#include <string_view>

namespace shardplan {

// The fewest letters to add, drop, replace or swap with a neighbour.
size_t edit_distance(std::string_view a, std::string_view b);

// Whether two keys differ only in letter case, and in `_`, `-` and blanks.
bool is_same_word(std::string_view typed, std::string_view key);

// Whether they differ beyond that by at most one edit, or two if they are long: "memroy" for
// "memory" and "Between-Node" for "between_nodes", but not "notes" for "cores".
bool is_near_miss(std::string_view typed, std::string_view key);

}  // namespace shardplan
