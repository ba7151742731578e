// A whole plan for MindSpore. See docs/mindspore.md.
#pragma once

#include "planner/export/export.h"

namespace shardplan {

// A name that ends in .py gets a module that applies the plan. Any other gets the strategy file: as
// JSON for .json or no name, and otherwise as a value, for the server to encode.
Export to_mindspore(const Plan& plan, const ExportOptions& options);

}  // namespace shardplan
