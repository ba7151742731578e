// How two plans differ, for people.
#pragma once

#include <string>

#include "shardplan/v1/diff.pb.h"

namespace shardplan::cli {

// Without `all`, each list of changes is cut to a few rows.
std::string diff_report(const v1::DiffResponse& diff, bool all);

}  // namespace shardplan::cli
