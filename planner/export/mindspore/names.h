#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/text.h"

namespace shardplan {

// For a message: `"a", "b", "c", "d", "e" and 12 more`.
inline std::string some_names(const std::vector<std::string>& names) {
  const size_t shown = std::min<size_t>(names.size(), 5);
  std::string text;
  for (size_t index = 0; index < shown; ++index) {
    if (index > 0) text += ", ";
    text += in_quotes(names[index]);
  }
  if (shown < names.size()) text += " and " + std::to_string(names.size() - shown) + " more";
  return text;
}

}  // namespace shardplan
