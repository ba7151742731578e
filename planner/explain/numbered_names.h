// Names that differ only in their numbers, as the layers of a model do.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace shardplan {

// Equal for such names, and for no others.
std::string without_numbers(std::string_view name);

// For at least one such name, without duplicates. A number in which they differ becomes `{8..15}`
// if it is the only one and rises by 1 from name to name, and otherwise `*`.
std::string name_for_all(std::span<const std::string_view> names);

}  // namespace shardplan
