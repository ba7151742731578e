// The Allocate call.
#pragma once

#include <stop_token>

#include "server/time_limit.h"
#include "shardplan/v1/allocate.pb.h"

namespace shardplan {

v1::AllocateResponse answer_allocate(const v1::AllocateRequest& request, Instant arrival,
                                     const std::stop_token& stop);

}  // namespace shardplan
