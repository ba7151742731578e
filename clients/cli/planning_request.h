// From flags to a model, a job and pins. Each throws BadInput, naming the flag.
#pragma once

#include <string>

#include "clients/cli/commands.h"
#include "shardplan/v1/planning.pb.h"

namespace shardplan::cli {

// Of the file that is read: a folder's is its config.json.
std::string model_path(const PlanOptions& options);

v1::ModelSource model_source(const PlanOptions& options);
v1::Job job_of(const PlanOptions& options);

// Without the strategy files.
v1::Pins pins_of(const PinOptions& options);

}  // namespace shardplan::cli
