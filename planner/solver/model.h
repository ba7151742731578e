// The problem as the stages see it. A variable stands for one or more nodes, a link for one or
// more edges, and time is a short row of points at which memory is checked.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "planner/solver/lists.h"
#include "planner/solver/problem.h"

namespace shardplan::solver {

// One option per variable.
using Choices = std::vector<int>;

// Saturates at kForbidden, which `sum` must not exceed.
constexpr Cost add_cost(Cost sum, Cost entry) {
  return std::min(sum + std::min(entry, kForbidden), kForbidden);
}

struct Link {
  int from = 0;
  int to = 0;
  std::span<const Cost> costs;  // row major, as an edge's
};

// Memory that a variable holds at the points [begin, end). A variable may have several.
struct Load {
  int variable = 0;
  int begin = 0;
  int end = 0;
  std::span<const int64_t> usages;  // one per option
};

struct Model {
  std::vector<std::span<const Cost>> costs;  // by variable, then by option
  std::vector<Link> links;
  std::vector<Load> loads;
  std::vector<int64_t> rooms;  // by point: the most that the loads may add up to
  Cost fixed_cost = 0;
  // What the spans point into; null if they point into a Problem.
  std::unique_ptr<std::vector<int64_t>> storage;

  int variables() const { return count(costs); }
  int options(int variable) const { return count(costs[variable]); }
  int points() const { return count(rooms); }
};

// A link as seen from one of its ends.
struct Arc {
  const Cost* costs = nullptr;
  int neighbour = 0;
  int own_stride = 0;
  int neighbour_stride = 0;

  Cost at(int own_option, int neighbour_option) const {
    return costs[(own_option * own_stride) + (neighbour_option * neighbour_stride)];
  }
  bool allows(int own_option, int neighbour_option) const {
    return at(own_option, neighbour_option) < kForbidden;
  }
};

// The problem's costs, without its memory. Copies no table, so `problem` must outlive the model.
Model view_costs(const Problem& problem);

// Links from a variable to itself are left out.
Lists<Arc> arcs_by_variable(const Model& model);
Lists<Load> loads_by_variable(const Model& model);

int64_t link_entries(const Model& model);

// kForbidden if the choices are not allowed. Ignores memory.
Cost total_cost(const Model& model, const Choices& choices);

// No allowed choices cost more.
Cost cost_ceiling(const Model& model);

}  // namespace shardplan::solver
