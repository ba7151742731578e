// The answer to Reprice. It throws the core's errors.
#pragma once

#include <stop_token>

#include "shardplan/v1/reprice.pb.h"

namespace shardplan {

v1::Plan answer_reprice(const v1::RepriceRequest& request, const std::stop_token& stop = {});

}  // namespace shardplan
