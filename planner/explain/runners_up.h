// Other ways to run a plan's job: on the meshes near its own, and with other classic settings.
#pragma once

#include <optional>
#include <vector>

#include "planner/search/search.h"

namespace shardplan {

struct RunnerUp {
  Degrees degrees;
  bool classic = false;
  Estimate estimate;
  Pins pins;  // with these, classic_plan() gives it if it is classic, and find_plan() if not
};

// Up to 24 that fit and 6 that do not, the fastest first. They keep the target and no other pin.
// `graph` is graph_to_plan_again()'s. Of the options, only the threads and the stop token count.
std::vector<RunnerUp> runners_up(const Graph& graph, const Plan& plan, std::optional<Target> target,
                                 const SearchOptions& options = {});

}  // namespace shardplan
