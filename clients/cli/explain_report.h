// An explanation for people: the most costly first.
#pragma once

#include <string>

#include "shardplan/v1/explain.pb.h"

namespace shardplan::cli {

// Long lists are cut to their head, and alternatives stand alone, unless `all` is asked for.
std::string explain_report(const v1::Explanation& explanation, bool all);

// Parts of that.
std::string collectives_report(const v1::Explanation& explanation, bool all);
std::string operators_report(const v1::Explanation& explanation, bool all);

}  // namespace shardplan::cli
