// The answers to Groups and BatchGroups. They throw BadInput.
#pragma once

#include <cstdint>

#include "shardplan/v1/groups.pb.h"

namespace shardplan {

// The most memory that building one answer may take, as estimated beforehand.
constexpr int64_t kMaxAnswerBytes = 128 << 20;

// For one rank this costs only the size of its group, and the length of a device list if any.
v1::GroupsResponse answer_groups(const v1::GroupsRequest& request);

v1::BatchGroupsResponse answer_batch_groups(const v1::BatchGroupsRequest& request);

}  // namespace shardplan
