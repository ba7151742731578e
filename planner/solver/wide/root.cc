#include "planner/solver/wide/root.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace shardplan::solver {
namespace {

// A link's mean entry overstates what is at stake on it, so memory counts for more.
constexpr double kMemoryImportance = 3;

}  // namespace

Root relax_root(const Network& network, Dual start, const Cooling& cooling, Budget& budget) {
  Relaxer relaxer(network, std::move(start));
  Cooled cooled = cool(relaxer, cooling, kForbidden, budget);
  Root root{cooled.bound, relaxer.dual(), relaxer.messages().beliefs(), std::move(cooled.odds)};

  const Tariff& tariff = root.dual.tariff;
  const PriceSums prices(tariff.prices);
  double chances = 0;
  for (int variable = 0; variable < network.variables(); ++variable) {
    const Vertex& vertex = network.vertices[variable];
    double memory = 0;
    for (int option = 0; option < vertex.options; ++option) {
      memory +=
          root.odds[vertex.first + option] * charge_for(option, tariff.loads(variable), prices);
    }
    root.importance.push_back(vertex.pull + (kMemoryImportance * memory) + 1);
    chances += std::sqrt(root.importance.back());
    root.chances.push_back(chances);
  }
  return root;
}

int pick_variable(const Root& root, Random& random) {
  if (random.one_in(2)) return random.below(count(root.chances));
  const double draw = random.fraction() * root.chances.back();
  return static_cast<int>(std::ranges::lower_bound(root.chances, draw) - root.chances.begin());
}

}  // namespace shardplan::solver
