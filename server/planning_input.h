// What every request to search brings: a model, a job and threads. Each throws BadInput.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "planner/import/hugging_face.h"
#include "planner/plan/job.h"
#include "shardplan/v1/planning.pb.h"

namespace shardplan {

// In canonical form.
ImportedModel read_model(const v1::ModelSource& source, const Job& job,
                         const std::stop_token& stop);

// A plan for Megatron is priced for it, unless the job names a runtime.
Job read_job(const v1::Job& message, const v1::ClusterSource& cluster, const v1::Pins& pins,
             std::vector<std::string>& warnings);

// No more than there are cores; 0 means one for each.
int read_threads(int32_t threads);

}  // namespace shardplan
