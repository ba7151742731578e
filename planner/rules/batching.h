// How far a graph's batch may change without changing its mathematics.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "planner/rules/structure.h"

namespace shardplan {

// Each holds the reason why not, such as `operator "mix" needs the whole batch`.
struct Batching {
  std::optional<std::string> fixed;    // the graph cannot be sized for another batch
  std::optional<std::string> coupled;  // a step cannot be cut into micro-batches
};

Batching batching_of(const FoldedGraph& folded, std::span<const Rule> rules,
                     const Structure& structure);

}  // namespace shardplan
