// How one estimate differs from another, for people.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "clients/cli/table.h"
#include "shardplan/v1/plan.pb.h"

namespace shardplan::cli {

// What rounds to no microsecond.
constexpr double kLeastSecondsShown = 0.5e-6;

// "+12.3 ms", "-1.5 GiB", and "0" for no change.
std::string extra_seconds_text(double seconds);
std::string extra_bytes_text(int64_t bytes);

// A row for each part of the step and of the memory that matters in either, with the change.
Table side_by_side(std::string_view first_name, const v1::Estimate& first,
                   std::string_view second_name, const v1::Estimate& second);

}  // namespace shardplan::cli
