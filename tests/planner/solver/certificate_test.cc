// A bound must hold whatever the floating-point search hands over.
#include "planner/solver/wide/certificate.h"

#include <array>
#include <cmath>
#include <numeric>

#include "planner/solver/reduce/reduce.h"
#include "planner/solver/wide/root.h"
#include "tests/planner/solver/small_problems.h"

namespace shardplan::solver::testing {
namespace {

// Calls check(network, least cost or kForbidden, budget) wherever the reductions leave variables.
template <typename Check>
void on_small_networks(const Check& check) {
  on_small_problems([&](const Problem& problem, std::optional<Cost> least) {
    Budget budget({});
    const std::optional<Reduced> reduced = reduce(problem, {}, budget);
    if (!reduced || reduced->model.variables() == 0) return;
    check(Network(reduced->model), least.value_or(kForbidden), budget);
  });
}

Root relaxed(const Network& network, Budget& budget) {
  return relax_root(network, {empty_tariff(network)}, {100, {0.3, 0.0001}, {0.7, 0.05}, 0.8},
                    budget);
}

// Some sums of these small problems pass 2^53, where even a double rounds.
TEST_CASE("a relaxation's bound is never too high, and often exact") {
  int exact = 0;
  on_small_networks([&](const Network& network, Cost least, Budget& budget) {
    const Cost bound = relaxed(network, budget).bound;
    REQUIRE(bound <= least);
    exact += bound == least && least < kForbidden ? 1 : 0;
  });
  CHECK(exact > 50);
}

TEST_CASE("a bound holds for any prices and messages") {
  const std::array factors = {1.0, 1.0,  1.0, 1.001,    0.5,         3.0,
                              0.0, -1.0, 1e9, HUGE_VAL, std::nan("")};
  Dice dice(1);
  on_small_networks([&](const Network& network, Cost least, Budget& budget) {
    const Dual good = relaxed(network, budget).dual;
    std::vector<int> every_point(network.model->points());
    std::iota(every_point.begin(), every_point.end(), 0);
    for (int trial = 0; trial < 10; ++trial) {
      Dual spoilt{rewatch(network, good.tariff, every_point, budget), good.from_later};
      for (double& price : spoilt.tariff.prices) price *= factors.at(dice.below(count(factors)));
      for (float& message : spoilt.from_later)
        message *= static_cast<float>(factors.at(dice.below(count(factors))));
      const std::vector<uint8_t> none_banned(network.costs.size());
      REQUIRE(certify(network, spoilt.tariff, spoilt.from_later, none_banned, budget) <= least);
    }
  });
}

}  // namespace
}  // namespace shardplan::solver::testing
