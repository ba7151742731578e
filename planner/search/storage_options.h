// The ways to store a parameter, given the layouts in which it may be used.
#pragma once

#include <optional>
#include <vector>

#include "planner/plan/choices.h"
#include "planner/plan/setting.h"
#include "planner/search/target_limits.h"

namespace shardplan {

struct StorageOption {
  Storage storage;
  int use = 0;          // the index of the placement that it was made for
  Layout gathered;      // that placement's value
  bool classic = true;  // ZeRO over the shard axis alone, gathering again for backward
};

// For each placement: ZeRO 0 to 3 over the shard axis, and over tp too where that holds copies.
// `uses` is empty for a parameter that nothing reads. A pin fixes the stored layout; this
// throws BadInput if the target cannot keep it.
std::vector<StorageOption> storage_options(const Mesh& mesh, const Tensor& parameter,
                                           const std::vector<Placement>& uses,
                                           const std::optional<Layout>& pinned,
                                           const TargetLimits& limits);

// Each device is given its data-parallel share of an input, and all of a constant.
StorageOption loaded_storage(const Mesh& mesh, const Tensor& tensor);

}  // namespace shardplan
