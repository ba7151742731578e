// The answer to Operator. It throws the core's errors.
#pragma once

#include <stop_token>

#include "shardplan/v1/operator.pb.h"

namespace shardplan {

v1::OperatorResponse answer_operator(const v1::OperatorRequest& request,
                                     const std::stop_token& stop = {});

}  // namespace shardplan
