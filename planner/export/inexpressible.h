// How an exporter refuses a plan.
#pragma once

#include <utility>

#include "base/errors.h"

namespace shardplan {

// The message names the part, and calls the target "it". export_plan adds which one that is.
template <typename... Args>
[[noreturn]] void cannot_express(fmt::format_string<Args...> part, Args&&... args) {
  throw NoSolution(fmt::format(part, std::forward<Args>(args)...));
}

}  // namespace shardplan
