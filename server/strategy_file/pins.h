// Planning with a request's strategy files as pins.
#pragma once

#include <functional>
#include <stop_token>

#include "planner/search/pins.h"
#include "shardplan/v1/planning.pb.h"

namespace shardplan {

// Gives `make` the pins, with those of the files added, and warns in its plan of all that is not as
// the files ask. Throws BadInput for a bad file, or for a pin that conflicts with one.
Plan plan_with_strategy_files(const v1::PlanRequest& request, const Graph& graph, const Job& job,
                              const Pins& pins, const std::function<Plan(const Pins&)>& make,
                              const std::stop_token& stop);

// For an estimate, which would take a tp that is not pinned to be 1. The pins are those that `make`
// was given.
Pins with_tp_of_files(const v1::PlanRequest& request, const Job& job, Pins pins);

}  // namespace shardplan
