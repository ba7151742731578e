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

// "+12.3 ms", "-1.5 GiB", and "0" for no change.
std::string extra_seconds_text(double seconds);
std::string extra_bytes_text(int64_t bytes);

// "over the limit by 1.5 GiB"
std::string overflow_text(const v1::Estimate& estimate);

}  // namespace shardplan::cli
