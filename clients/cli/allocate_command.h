// shardplan allocate.
#pragma once

#include "clients/cli/commands.h"

namespace shardplan::cli {

struct AllocateOptions {
  std::string file;
};

void run_allocate(const CommonOptions& common, const AllocateOptions& options);

}  // namespace shardplan::cli
