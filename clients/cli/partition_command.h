// shardplan partition.
#pragma once

#include "clients/cli/commands.h"

namespace shardplan::cli {

struct PartitionOptions {
  std::string file;
};

void run_partition(const CommonOptions& common, const PartitionOptions& options);

}  // namespace shardplan::cli
