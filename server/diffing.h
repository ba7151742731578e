// The answer to Diff. It throws the core's errors.
#pragma once

#include <stop_token>

#include "shardplan/v1/diff.pb.h"

namespace shardplan {

v1::DiffResponse answer_diff(const v1::DiffRequest& request, const std::stop_token& stop = {});

}  // namespace shardplan
