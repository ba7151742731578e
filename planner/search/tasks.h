// The settings that a search may have to visit, each with a bound on what it can achieve.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "planner/search/meshes.h"
#include "planner/search/search.h"
#include "planner/search/setting_search.h"

namespace shardplan {

struct Task {
  MeshShape shape;
  int64_t shard_degree = 1;
  int64_t micro_batch = 1;
  std::optional<double> bound;  // on the step time; nothing if no plan can fit
};

// Every setting on a mesh that suits the pins, by rising bound. Throws BadInput if no mesh does.
std::vector<Task> tasks_by_bound(const Subject& subject, const SearchOptions& options);

// Null if a layout pin suits only other micro-batches; never for the largest on a mesh.
std::unique_ptr<SettingSearch> open_task(const Subject& subject, const Task& task,
                                         const std::stop_token& stop);

}  // namespace shardplan
