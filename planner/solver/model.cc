#include "planner/solver/model.h"

namespace shardplan::solver {
namespace {

Cost dearest_allowed(std::span<const Cost> costs) {
  Cost dearest = 0;
  for (const Cost cost : costs) dearest = std::max(dearest, cost < kForbidden ? cost : 0);
  return dearest;
}

}  // namespace

Model view_costs(const Problem& problem) {
  Model model;
  model.costs.reserve(problem.nodes.size());
  for (const Node& node : problem.nodes) model.costs.emplace_back(node.costs);
  model.links.reserve(problem.edges.size());
  for (const auto [from, to, table] : problem.edges) {
    model.links.push_back({from, to, problem.tables[table]});
  }
  return model;
}

Lists<Arc> arcs_by_variable(const Model& model) {
  const auto fill = [&](const auto& add) {
    for (const Link& link : model.links) {
      if (link.from == link.to) continue;
      const int columns = model.options(link.to);
      add(link.from, Arc{link.costs.data(), link.to, columns, 1});
      add(link.to, Arc{link.costs.data(), link.from, 1, columns});
    }
  };
  return {model.variables(), fill};
}

Lists<Load> loads_by_variable(const Model& model) {
  const auto fill = [&](const auto& add) {
    for (const Load& load : model.loads) add(load.variable, load);
  };
  return {model.variables(), fill};
}

int64_t link_entries(const Model& model) {
  int64_t entries = 0;
  for (const Link& link : model.links) entries += count(link.costs);
  return entries;
}

Cost total_cost(const Model& model, const Choices& choices) {
  Cost total = model.fixed_cost;
  for (int variable = 0; variable < model.variables(); ++variable) {
    total = add_cost(total, model.costs[variable][choices[variable]]);
  }
  for (const auto& [from, to, costs] : model.links) {
    total = add_cost(total, costs[(choices[from] * model.options(to)) + choices[to]]);
  }
  return total;
}

Cost cost_ceiling(const Model& model) {
  Cost ceiling = model.fixed_cost;
  for (const auto costs : model.costs) ceiling = add_cost(ceiling, dearest_allowed(costs));
  for (const Link& link : model.links) ceiling = add_cost(ceiling, dearest_allowed(link.costs));
  return ceiling;
}

}  // namespace shardplan::solver
