// The answer to Size. It throws the core's errors.
#pragma once

#include <stop_token>

#include "shardplan/v1/size.pb.h"

namespace shardplan {

v1::SizeResponse answer_size(const v1::SizeRequest& request, const std::stop_token& stop = {});

}  // namespace shardplan
