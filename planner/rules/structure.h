// What the dimensions of a graph are made of, traced through the rules and never guessed from
// sizes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "planner/graph/fold.h"
#include "planner/rules/rule.h"

namespace shardplan {

enum class Role : uint8_t { kFeature, kBatch, kSequence };

// A piece of a length that no reshape in the graph divides further. A fused QKV projection's 2304
// outputs are 3 x 12 x 64, because of what later operators do with them.
struct Part {
  int64_t size = 1;
  Role role = Role::kFeature;
  bool needed_whole = false;  // by some operator that it reaches
  int id = 0;                 // parts with the same id are the same thing, in different places
};

// Major first. A length of 1 has none.
using Parts = std::vector<Part>;

struct Structure {
  std::vector<std::vector<Parts>> factors;  // by operator, then factor
  std::vector<std::vector<Parts>> dims;     // by tensor, then dimension
};

// `rules` has one rule for each operator of the folded graph.
Structure trace_structure(const FoldedGraph& folded, std::span<const Rule> rules);

// How many parts have the role.
int count_role(const Parts& parts, Role role);
int count_role(const std::vector<Parts>& lengths, Role role);

}  // namespace shardplan
