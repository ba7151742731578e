// Problems as the IOPDDL contest writes them. docs/problem-file.md gives the format.
#pragma once

#include <cstddef>
#include <stop_token>
#include <string>
#include <string_view>

#include "planner/solver/problem.h"

namespace shardplan::solver {

// The contest's largest instance has 1.3 GB.
constexpr size_t kMostProblemBytes = size_t{1} << 31;

// From JSON, plain or gzipped, of at most `most_bytes` once expanded. Edges whose tables have the
// same text share one. Throws BadInput with the place of a fault in the file, and Cancelled.
// Whether the tables suit their nodes is for solve() to check.
Problem read_problem(std::string_view bytes, const std::stop_token& stop = {},
                     size_t most_bytes = kMostProblemBytes);

// As JSON, with a line for each list of numbers.
std::string write_problem(const Problem& problem);

}  // namespace shardplan::solver
