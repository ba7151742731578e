#include "server/call_record.h"

#include <array>

namespace shardplan {

std::string_view name_of(Origin origin) {
  constexpr std::array<std::string_view, 4> kNames = {"computed", "shared", "cached", "none"};
  return kNames.at(static_cast<size_t>(origin));
}

}  // namespace shardplan
