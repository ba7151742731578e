// Layout pins, read on one mesh.
#pragma once

#include <optional>
#include <vector>

#include "planner/plan/setting.h"
#include "planner/search/subject.h"

namespace shardplan {

// By the model's tensors.
using PinnedLayouts = std::vector<std::optional<Layout>>;

// Throws BadInput if a pin does not suit its tensor or this mesh. A pin asks for a split, so a mesh
// on which its axis has one device does not suit it, unless that degree is pinned too.
PinnedLayouts pinned_layouts(const Subject& subject, const Setting& setting);

}  // namespace shardplan
