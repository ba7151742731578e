// shardplan allocate.
#pragma once

#include "clients/cli/commands.h"

namespace shardplan::cli {

struct AllocateOptions {
  std::string file;
  std::optional<int32_t> rank;
  std::optional<std::string> capacity;
  std::optional<std::string> alignment;
  std::optional<double> time_limit;
  std::optional<int64_t> work;
  std::optional<uint64_t> seed;
  std::optional<int> threads;
  std::optional<std::string> output;
};

void run_allocate(const CommonOptions& common, const AllocateOptions& options);

}  // namespace shardplan::cli
