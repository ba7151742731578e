// The answer to Reshard. It throws BadInput.
#pragma once

#include "shardplan/v1/reshard.pb.h"

namespace shardplan {

v1::ReshardResponse answer_reshard(const v1::ReshardRequest& request);

}  // namespace shardplan
