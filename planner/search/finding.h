// From a subject to its finalists: the search, short of writing a plan out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/search/subject.h"
#include "planner/search/waves.h"

namespace shardplan {

// Leaves them in `waves`. If there are none, it returns why meshes refused. Where the usual meshes
// give nothing, it lets the subject have any.
std::vector<std::string> find_finalists(Subject& subject, Waves& waves);

// One of the finalists' own members; it is empty if nothing fits.
const std::optional<Finalist>& winner_of(const Finalists& finalists);

// Then only some of them are searched beyond their classic layouts.
bool has_many_meshes(const Subject& subject);

// The first classic layout that the pins allow, whether or not it fits. Throws BadInput.
Finalist classic_finalist(const Subject& subject, Effort& effort);

}  // namespace shardplan
