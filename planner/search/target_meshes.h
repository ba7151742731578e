// The requests, meshes and outer choices that the pinned target can run. Without one, all of them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/search/meshes.h"

namespace shardplan {

// Throws BadInput if the model, the job or the other pins rule the target out.
void check_suits_target(const Subject& subject);

// Why the target cannot run on such a mesh, in words that follow its name.
std::optional<std::string> target_obstacle(const Subject& subject, MeshShape shape);

// Throws BadInput with the obstacles of these meshes, each of which has one.
[[noreturn]] void refuse_meshes(const Subject& subject, const std::vector<MeshShape>& shapes);

// Those of these that are pinned, or else that the target has on this mesh; the leanest last.
// There is always one, on a mesh without an obstacle.
std::vector<int> zero_stages(const Subject& subject, const Mesh& mesh);
std::vector<bool> sequence_parallel_modes(const Subject& subject, const Mesh& mesh);
std::vector<Recompute> recompute_modes(const Subject& subject);

}  // namespace shardplan
