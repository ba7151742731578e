// The answer to Explain. It throws the core's errors.
#pragma once

#include <stop_token>

#include "shardplan/v1/explain.pb.h"

namespace shardplan {

v1::Explanation answer_explain(const v1::ExplainRequest& request, const std::stop_token& stop = {});

}  // namespace shardplan
