#include "base/printable.h"

#include <algorithm>

#include <fmt/format.h>

namespace shardplan {

std::string printable(std::string_view text) {
  std::string result;
  // fmt would escape quotes and backslashes too, so it gets only the runs between them.
  while (!text.empty()) {
    const size_t run = std::min(text.find_first_of("\"\\"), text.size());
    const std::string quoted = fmt::format("{:?}", text.substr(0, run));
    result.append(quoted, 1, quoted.size() - 2).append(text.substr(run, 1));
    text.remove_prefix(std::min(run + 1, text.size()));
  }
  return result;
}

}  // namespace shardplan
