// Checking offsets against a problem as it was given, with none of the searches' logic.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "planner/placement/buffers/problem.h"

namespace shardplan {

// The first thing wrong with these offsets, one for each buffer, if anything is.
std::optional<std::string> layout_fault(const BufferProblem& problem,
                                        std::span<const int64_t> offsets,
                                        const std::stop_token& stop = {});

}  // namespace shardplan
