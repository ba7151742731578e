// shardplan place.
#pragma once

#include "clients/cli/commands.h"

namespace shardplan::cli {

struct PlaceOptions {
  std::string file;
};

void run_place(const CommonOptions& common, const PlaceOptions& options);

}  // namespace shardplan::cli
