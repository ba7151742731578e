#include "planner/solver/validate.h"

#include <cmath>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "planner/solver/kernels/min_plus.h"

namespace shardplan::solver {
namespace {

// Tables are indexed in 32 bits, and elimination adds tables of its own to the problem's.
constexpr size_t kMostEntries = size_t{1} << 29;

bool has_negative(std::span<const int64_t> values) { return kernels::least_entry(values) < 0; }

void validate_node(const Node& node, int index) {
  if (node.costs.empty()) refuse("node {} has no options; it needs at least one", index);
  if (node.usages.size() != node.costs.size()) {
    refuse("node {} has {} costs but {} usages; it needs one of each per option", index,
           node.costs.size(), node.usages.size());
  }
  if (has_negative(node.costs)) refuse("node {} has a negative cost", index);
  if (has_negative(node.usages)) refuse("node {} has a negative usage", index);
  if (node.live.end < node.live.begin) {
    refuse("node {} is live over [{}, {}), which ends before it begins", index, node.live.begin,
           node.live.end);
  }
}

void validate_edge(const Edge& edge, int index, const Problem& problem) {
  const std::vector<Node>& nodes = problem.nodes;
  for (const int end : {edge.from, edge.to}) {
    if (end < 0 || end >= count(nodes)) {
      refuse("edge {} joins node {}, but there are {} nodes", index, end, nodes.size());
    }
  }
  if (edge.table < 0 || edge.table >= count(problem.tables)) {
    refuse("edge {} has table {}, but there are {} tables", index, edge.table,
           problem.tables.size());
  }
  const std::vector<Cost>& costs = problem.tables[edge.table];
  const size_t rows = nodes[edge.from].costs.size();
  const size_t columns = nodes[edge.to].costs.size();
  if (costs.size() != rows * columns) {
    refuse("edge {} has {} costs, but nodes {} and {} need {} x {}", index, costs.size(), edge.from,
           edge.to, rows, columns);
  }
}

void validate_options(const Options& options) {
  if (options.work_budget < 0)
    refuse("work_budget is {}; it must be 0 or more", options.work_budget);
  if (options.searches < 1 || options.searches > kMostSearches) {
    refuse("searches is {}; it must be from 1 to {}", options.searches, kMostSearches);
  }
  if (options.threads < 0) refuse("threads is {}; it must be 0 or more", options.threads);
  if (options.table_limit < 1)
    refuse("table_limit is {}; it must be 1 or more", options.table_limit);
  if (std::isnan(options.tolerated_gap) || options.tolerated_gap < 0) {
    refuse("tolerated_gap is {}; it must be 0 or more", options.tolerated_gap);
  }
}

}  // namespace

void validate(const Problem& problem, const Options& options) {
  validate_options(options);
  if (problem.usage_limit && *problem.usage_limit < 0) {
    refuse("usage_limit is {}; it must be 0 or more", *problem.usage_limit);
  }
  size_t entries = 0;
  for (int index = 0; index < count(problem.nodes); ++index) {
    validate_node(problem.nodes[index], index);
    entries += problem.nodes[index].costs.size();
  }
  for (int index = 0; index < count(problem.edges); ++index) {
    validate_edge(problem.edges[index], index, problem);
    entries += problem.tables[problem.edges[index].table].size();
  }
  if (entries > kMostEntries) {
    refuse("the problem has {} costs; the solver takes at most {}", entries, kMostEntries);
  }
  for (int index = 0; index < count(problem.edges); ++index) {
    if (has_negative(problem.tables[problem.edges[index].table]))
      refuse("edge {} has a negative cost", index);
  }
}

}  // namespace shardplan::solver
