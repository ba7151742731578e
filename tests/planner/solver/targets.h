#pragma once

#include <cstdint>

#include <hwy/targets.h>

#include "tests/support/catch.h"

namespace shardplan::solver {

// Runs `check` once on each instruction set that this build and this processor share.
template <typename Check>
void on_every_target(const Check& check) {
  struct Restore {
    ~Restore() { hwy::SetSupportedTargetsForTest(0); }
  } const restore;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    INFO("target " << hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
}

}  // namespace shardplan::solver
