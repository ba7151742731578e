#include "planner/solver/wide/anchor.h"

#include <algorithm>
#include <utility>

namespace shardplan::solver {
namespace {

// A scattering fixes so large a share of the choices that the root gives at least these odds. That
// is enough to settle the symmetries as the choices have, and leaves their doubtful parts open.
constexpr Range kScatteredShare{0.01, 0.5};
constexpr double kPlausibleOdds = 0.25;

// The share that is left open otherwise. Fewer variables than this are a region's job.
constexpr Range kOpenShare{0.05, 0.7};
constexpr double kLeastOpenVariables = 50;

// Through a variable with more links than this, everything is near everything.
constexpr int kLeastHubDegree = 40;

// Each returns a flag by variable.
std::vector<uint8_t> neighbourhood_of(const Network& network, int seed, int size) {
  std::vector<uint8_t> inside(network.vertices.size());
  std::vector<int> reached = {seed};
  inside[seed] = 1;
  for (int next = 0; next < count(reached) && count(reached) < size; ++next) {
    if (next > 0 && network.degree(reached[next]) >= kLeastHubDegree) continue;
    for (const Arc& arc : network.arcs[reached[next]]) {
      if (std::exchange(inside[arc.neighbour], 1) == 0) reached.push_back(arc.neighbour);
    }
  }
  return inside;
}

std::vector<uint8_t> stretch_from(const Network& network, int first, int size) {
  std::vector<uint8_t> inside(network.vertices.size());
  for (int step = 0; step < size; ++step) inside[(first + step) % network.variables()] = 1;
  return inside;
}

void fix_scattering(Relaxer& relaxer, const Root& root, const Choices& choices, Random& random) {
  const double share = random.within(kScatteredShare);
  for (int variable = 0; variable < count(choices); ++variable) {
    const float odds = relaxer.network().vertices[variable].row_of(root.odds)[choices[variable]];
    if (odds > kPlausibleOdds && random.fraction() < share) {
      relaxer.messages().fix(variable, choices[variable]);
    }
  }
}

}  // namespace

void anchor(Relaxer& relaxer, const Root& root, const Choices& choices, Random& random) {
  if (random.one_in(3)) {
    fix_scattering(relaxer, root, choices, random);
    return;
  }
  const Network& network = relaxer.network();
  const double least_share =
      std::clamp(kLeastOpenVariables / count(choices), kOpenShare.from, kOpenShare.to);
  const auto size = static_cast<int>(count(choices) * random.within({least_share, kOpenShare.to}));
  const std::vector<uint8_t> is_open =
      random.one_in(2) ? neighbourhood_of(network, pick_variable(root, random), size)
                       : stretch_from(network, random.below(count(choices)), size);
  const bool holds_hubs = random.one_in(2);
  for (int variable = 0; variable < count(choices); ++variable) {
    if (is_open[variable] == 0 || (holds_hubs && network.degree(variable) >= kLeastHubDegree)) {
      relaxer.messages().fix(variable, choices[variable]);
    }
  }
}

}  // namespace shardplan::solver
