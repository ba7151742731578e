#pragma once

#include <string_view>

#include "base/errors.h"

namespace shardplan {

// Runs `read`, and puts `place` before the message of a BadInput.
template <typename Read>
auto within(std::string_view place, Read read) {
  try {
    return read();
  } catch (const BadInput& error) {
    refuse("{}: {}", place, error.what());
  }
}

}  // namespace shardplan
