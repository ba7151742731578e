#pragma once

#include <string>

#include "shardplan/v1/rank_view.pb.h"

namespace shardplan::cli {

// One rank's view of a plan, for people.
std::string rank_report(const v1::RankView& view);

}  // namespace shardplan::cli
