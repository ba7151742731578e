// The Partition call.
#pragma once

#include <stop_token>

#include "shardplan/v1/partition.pb.h"

namespace shardplan {

v1::PartitionResponse answer_partition(const v1::PartitionRequest& request,
                                       const std::stop_token& stop);

}  // namespace shardplan
