// The answer to Verify. It throws BadInput only for a plan that cannot be read.
#pragma once

#include <stop_token>

#include "shardplan/v1/verify.pb.h"

namespace shardplan {

v1::VerifyResponse answer_verify(const v1::VerifyRequest& request,
                                 const std::stop_token& stop = {});

}  // namespace shardplan
