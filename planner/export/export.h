// A whole plan in another framework's terms.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/export/mindspore/strategy_file.h"
#include "planner/plan/plan.h"
#include "planner/plan/target.h"

namespace shardplan {

struct ExportOptions {
  std::string file_name;     // its ending picks among a target's formats; empty: the usual text
  std::optional<int> stage;  // a position along the pipeline axis
};

struct Export {
  std::string content;
  bool is_binary = false;
  std::vector<std::string> notes;  // what is left to do, and where the prediction will be off
  std::optional<StrategyFile> strategy_file;  // in place of content: to be encoded as protobuf
};

// The plan must be valid. Nothing is exported approximately: for a plan that the target cannot
// express, this throws NoSolution, naming the part.
Export export_plan(const Plan& plan, Target target, const ExportOptions& options = {});

// For a plan that was searched for the target. The search's limits are its own, and a graph may be
// unlike what the target trains in ways that they do not see. Throws NoSolution, naming the part.
void check_expressible(const Plan& plan, Target target);

// A plan for the megatron runtime is priced even if Megatron cannot run it, as a fork of it
// may. This gives the warning that such a plan needs.
std::optional<std::string> runtime_warning(const Plan& plan);

}  // namespace shardplan
