#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "planner/solver/kernels/soft_min.h"
#include "tests/planner/solver/targets.h"
#include "tests/support/catch.h"

namespace shardplan::solver::kernels {
namespace {

// Rows of `size` seeded floats, padded by repeating the last.
std::vector<float> rows_of(size_t rows, int size, std::mt19937& random) {
  std::vector<float> values;
  for (size_t row = 0; row < rows; ++row) {
    for (int at = 0; at < size; ++at) values.push_back(static_cast<float>(random() % 100'000) / 7);
    values.resize(values.size() + padded(size) - size, values.back());
  }
  return values;
}

// A variable with two neighbours behind it, and two ahead, of which the second is fixed.
struct Scene {
  Scene(int own_options, int their_options, float heat)
      : options(own_options), theirs(their_options), temperature(heat) {
    std::mt19937 random(own_options);
    costs = rows_of(1, options, random);
    std::fill(costs.begin() + options, costs.end(), kBarred);
    if (options > 2) costs[1] = kBarred;
    from_behind = rows_of(2, options, random);
    from_ahead = rows_of(2, options, random);
    table = rows_of(options, theirs, random);
  }

  int options;
  int theirs;
  float temperature;
  std::vector<float> costs;
  std::vector<float> from_behind;
  std::vector<float> from_ahead;
  std::vector<float> table;
};

struct Played {
  std::vector<float> belief;
  std::vector<float> outboxes;
  double taken_off = 0;

  bool operator==(const Played&) const = default;
};

constexpr float kShare = 0.5;
constexpr float kUntouched = -1;

Played play(const Scene& scene) {
  const int width = padded(scene.theirs);
  Played played{std::vector<float>(scene.costs.size()),
                std::vector<float>(size_t{2} * width, kUntouched)};
  std::vector<float> scratch(scene.costs.size());
  const std::vector<int> fixed = {-1, 0};
  const std::vector<Wire> wires = {{0, width, 0, 0}, {1, width, 0, width}};
  played.taken_off = take_turn(
      {scene.table.data(), played.outboxes.data(), fixed.data(), scratch.data(), scene.temperature},
      {scene.options, scene.costs.data(), scene.from_behind.data(), 2, scene.from_ahead.data(),
       wires, kShare, played.belief.data()});
  return played;
}

template <typename Check>
void on_every_scene(const Check& check) {
  for (const int options : {1, 2, 7, 8, 9, 33}) {
    for (const int theirs : {1, 5, 8, 16, 17, 24, 41}) {
      for (const float temperature : {0.0F, 3.0F, 2000.0F}) {
        CAPTURE(options, theirs, temperature);
        check(Scene(options, theirs, temperature));
      }
    }
  }
}

double true_soft_min(const std::vector<double>& values, double temperature) {
  const double least = std::ranges::min(values);
  if (temperature == 0) return least;
  double weights = 0;
  for (const double value : values) weights += std::exp2((least - value) / temperature);
  return least - (temperature * std::log2(weights));
}

TEST_CASE("a turn sends the soft minimum, as doubles and the true logarithm give it") {
  on_every_scene([](const Scene& scene) {
    const int width = padded(scene.options);
    std::vector<double> sums(scene.options);
    for (int at = 0; at < scene.options; ++at) {
      sums[at] = double{scene.costs[at]} + scene.from_behind[at] + scene.from_behind[width + at] +
                 scene.from_ahead[at] + scene.from_ahead[width + at];
    }
    const double least = std::ranges::min(sums);
    const Played played = play(scene);
    for (int column = 0; column < scene.theirs; ++column) {
      std::vector<double> terms(scene.options);
      for (int row = 0; row < scene.options; ++row) {
        terms[row] = (kShare * (sums[row] - least)) - scene.from_ahead[row] +
                     scene.table[(row * padded(scene.theirs)) + column];
      }
      // Taking both functions as linear between powers of two errs by under 0.09 doublings.
      const double error = played.taken_off - least + played.outboxes[column] -
                           true_soft_min(terms, scene.temperature);
      REQUIRE(std::abs(error) < 0.02 + (0.09 * scene.temperature));
      REQUIRE(played.outboxes[padded(scene.theirs) + column] == kUntouched);
    }
    REQUIRE(std::ranges::min(played.belief) == 0);
    REQUIRE(*std::min_element(played.outboxes.begin(), played.outboxes.begin() + scene.theirs) ==
            0);
  });
}

// The last target is the scalar one.
TEST_CASE("a turn gives the same bits on every target") {
  on_every_scene([](const Scene& scene) {
    std::vector<Played> all;
    on_every_target([&] { all.push_back(play(scene)); });
    for (const Played& played : all) REQUIRE((played == all.back()));
  });
}

TEST_CASE("weights halve with each temperature of belief, alike on every target") {
  const std::vector<float> beliefs = {0, 4, 8, 2, 40, 1000, kBarred, 6};
  const std::vector<float> expected = {1, 0.5, 0.25, 0.75, 0x1p-10F, 0x1p-40F, 0x1p-40F, 0.375};
  on_every_target([&] {
    std::vector<float> weights(beliefs.size());
    weigh(beliefs, 4, weights.data());
    REQUIRE(weights == expected);
  });
}

TEST_CASE("extrapolate equals the scalar loop on every target") {
  std::mt19937 random(1);
  const std::vector<float> now = rows_of(3, kFloatLanes, random);
  const std::vector<float> before = rows_of(3, kFloatLanes, random);
  on_every_target([&] {
    std::vector<float> values = now;
    std::vector<float> last = before;
    extrapolate(values, 0.9F, last.data());
    REQUIRE(last == now);
    for (size_t at = 0; at < now.size(); ++at)
      REQUIRE(values[at] == now[at] + ((now[at] - before[at]) * 0.9F));
  });
}

}  // namespace
}  // namespace shardplan::solver::kernels
