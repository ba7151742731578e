// Every stored format has a version, which starts at 1 (docs/compatibility.md).
#pragma once

#include <cstdint>

#include "base/errors.h"

namespace shardplan {

// Throws BadInput unless a program whose newest version is `newest` reads that one.
inline void check_format_version(int64_t version, int64_t newest) {
  if (version > newest) {
    refuse("format_version {} needs a newer shardplan; this one reads version {}", version, newest);
  }
  if (version < 1) refuse("format_version must be given, as {}", newest);
}

}  // namespace shardplan
