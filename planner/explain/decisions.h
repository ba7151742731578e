// The way back from a plan to the decisions that it was assembled from.
#pragma once

#include <stop_token>
#include <vector>

#include "planner/plan/choices.h"
#include "planner/plan/setting.h"
#include "planner/plan/staging.h"

namespace shardplan {

// What the ledger prices, and what assemble_plan() writes out.
struct Decisions {
  Setting setting;
  Choices choices;  // for the setting's model, which is folded
  Staging staging;
  std::vector<TensorId> stand_ins;  // for each tensor of the plan's graph, the folded graph's
};

// The plan must be valid. Throws BadInput if it is not one that these rules could have made.
Decisions decisions_of(const Plan& plan, const std::stop_token& stop = {});

// The same decisions, priced for a job that differs at most in its cluster and its memory limit.
// Throws BadInput unless that cluster has as many devices.
Plan repriced(const Plan& plan, const Job& job, const std::stop_token& stop = {});

}  // namespace shardplan
