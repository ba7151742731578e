// Clusters, jobs and pins as messages, and back. Readers throw BadInput, naming the field.
#pragma once

#include "planner/plan/job.h"
#include "planner/search/pins.h"
#include "shardplan/v1/cluster.pb.h"
#include "shardplan/v1/job.pb.h"

namespace shardplan {

v1::Cluster to_message(const Cluster& cluster);
Cluster from_message(const v1::Cluster& message);

// The cluster travels beside the job, not in it.
v1::Job to_message(const Job& job);
Job from_message(const v1::Job& message, const Cluster& cluster);

v1::LayoutPin to_message(const LayoutPin& pin);
v1::Pins to_message(const Pins& pins);
Pins from_message(const v1::Pins& message);

// A floating dtype, by its short name or its long one: "bf16" or "bfloat16".
DType parse_precision(std::string_view name);

}  // namespace shardplan
