// The least size for each part of a graph's structure, given what its layouts and operators ask.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "planner/rules/structure.h"

namespace shardplan {

struct PartDemand {
  int64_t multiple_of = 1;
  int64_t at_least = 1;
  std::vector<int64_t> not_multiple_of;  // a wish, where the others allow it
  bool fixed = false;
};

// Both by the parts' ids.
using PartDemands = std::map<int, PartDemand>;
using PartSizes = std::map<int, int64_t>;

// Adds the operators' own demands to the layouts'. The lengths on both sides of a window shrink
// together, by whole strides, so that padding and halos keep their form; so do unequal pieces and
// their total.
PartSizes least_part_sizes(const Graph& graph, std::span<const Rule> rules,
                           const Structure& structure, PartDemands demands);

// A part that `sizes` lacks has its own.
int64_t length_of(const Parts& parts, const PartSizes& sizes);

}  // namespace shardplan
