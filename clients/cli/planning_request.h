// From flags to a model, a job and pins. Each throws BadInput, naming the flag.
#pragma once

#include "clients/cli/commands.h"
#include "shardplan/v1/planning.pb.h"

namespace shardplan::cli {

v1::ModelSource model_source(const PlanOptions& options);
v1::Job job_of(const PlanOptions& options);

// Without the strategy files.
v1::Pins pins_of(const PinOptions& options);

}  // namespace shardplan::cli
