// What a plan could have been, for people.
#pragma once

#include <string>

#include "shardplan/v1/explain.pb.h"

namespace shardplan::cli {

// Those of the detail, the why-not and the runners-up that it has, each after an empty line.
std::string alternatives_report(const v1::Explanation& explanation);

// One part of that.
std::string detail_report(const v1::Detail& detail);

// As a shell takes it: --pin 'GLOB=LAYOUT'
std::string pin_flag(const v1::LayoutPin& pin);

}  // namespace shardplan::cli
