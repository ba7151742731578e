// The answer to Solve. It throws the core's errors.
#pragma once

#include <chrono>
#include <functional>
#include <stop_token>

#include "shardplan/v1/solve.pb.h"

namespace shardplan {

// The time limit runs from `arrival`. The request is taken whole, so that its problem, which may be
// most of the memory in use, can be freed once it is read.
v1::Solution answer_solve(v1::SolveRequest request, std::chrono::steady_clock::time_point arrival,
                          const std::stop_token& stop = {},
                          const std::function<void(v1::Solution)>& on_progress = {});

}  // namespace shardplan
