#include "planner/solver/wide/dive.h"

#include <algorithm>
#include <array>
#include <utility>

namespace shardplan::solver {
namespace {

// Models differ in what suits them, so each dive draws its own schedule from these. The variables
// fixed at a stage grow from one, as the first decisions break the symmetries, to a share of all.
constexpr Range kStages{18, 40};
constexpr Range kFirstDiveTemperature{0.006, 0.024};
constexpr Range kLastFixedShare{0.015, 0.09};
constexpr double kLastDiveTemperature = 0.002;

// Prices follow gently, as a decision is not taken back when they turn. For the same reason dives
// use no momentum.
constexpr double kDivePriceRate = 0.15;
// Decisions that cannot fit would drive prices up for ever; they stop at so many times the first.
constexpr double kMostPriceRise = 20;
constexpr int kStagesBetweenReviews = 5;

// Steps before the first decision, after the last, and for each variant.
constexpr int kSettlingSteps = 2;

// A variable whose likeliest option has these odds needs no fixing.
constexpr double kDecidedOdds = 0.9;

// Neighbours are not fixed together, as each may be counting on the other to yield. So a stage
// looks at so many times the variables that it wants.
constexpr int kCandidatesPerFix = 3;

// The variants' prices, as multiples of the dive's. Raised ones also spread a share of the total
// evenly, to reach points that are free.
constexpr std::array<Range, 3> kVariantFactors = {{{0.5, 0.9}, {1.1, 1.5}, {1.5, 3}}};
constexpr double kVariantSpread = 0.2;

class Diver {
 public:
  Diver(Relaxer relaxer, const Root& root, double noise, Random& random, Budget& budget)
      : relaxer_(std::move(relaxer)),
        network_(relaxer_.network()),
        messages_(relaxer_.messages()),
        root_(root),
        noise_(noise),
        random_(random),
        budget_(budget),
        first_price_(total_of(relaxer_.tariff().prices)) {}

  Dive run() && {
    const auto stages = static_cast<int>(random_.within(kStages));
    const Range temperature{random_.within(kFirstDiveTemperature), kLastDiveTemperature};
    const Range fixed_at_once{1, 1 + (random_.within(kLastFixedShare) * network_.variables())};
    settle(temperature.from);
    for (int stage = 1; stage <= stages && !budget_.spent(); ++stage) {
      const double done = (stage - 1.0) / (stages - 1);
      step(temperature.at(done));
      if (stage % kStagesBetweenReviews == 0) relaxer_.review_points(Relaxer::kKeepIdle, budget_);
      if (!fix_weightiest(static_cast<int>(fixed_at_once.at(done * done)))) break;
    }
    settle(temperature.to);

    Dive dive{messages_.decode(budget_)};
    const std::vector<double> prices = relaxer_.tariff().prices;
    for (const Range factor : kVariantFactors) {
      if (prices.empty() || budget_.spent()) break;
      dive.variants.push_back(variant(prices, random_.within(factor)));
    }
    return dive;
  }

 private:
  void step(double temperature) {
    const bool may_move = total_of(relaxer_.tariff().prices) <= kMostPriceRise * first_price_;
    relaxer_.step({temperature, may_move ? kDivePriceRate : 0}, budget_);
  }

  void settle(double temperature) {
    for (int index = 0; index < kSettlingSteps && !budget_.spent(); ++index) step(temperature);
  }

  std::span<const float> odds_of(int variable) const {
    return network_.vertices[variable].row_of(messages_.odds());
  }

  // False if all are decided.
  bool fix_weightiest(int wanted) {
    std::vector<std::pair<double, int>> undecided;
    for (int variable = 0; variable < network_.variables(); ++variable) {
      if (messages_.fixed(variable) != Messages::kFree) continue;
      const double likeliest = std::ranges::max(odds_of(variable));
      if (likeliest >= kDecidedOdds) continue;
      const double weight = root_.importance[variable] * (1 - likeliest) * random_.jitter(noise_);
      undecided.emplace_back(-weight, variable);
    }
    budget_.spend(count(network_.costs) / 2);

    const auto end = undecided.begin() + std::min(count(undecided), kCandidatesPerFix * wanted);
    std::partial_sort(undecided.begin(), end, undecided.end());
    std::vector<uint8_t> is_beside_fixed(network_.vertices.size());
    for (auto next = undecided.begin(); next != end && wanted > 0; ++next) {
      const int variable = next->second;
      if (is_beside_fixed[variable] != 0) continue;
      messages_.fix(variable, likely_option(variable));
      for (const Arc& arc : network_.arcs[variable]) is_beside_fixed[arc.neighbour] = 1;
      --wanted;
    }
    return !undecided.empty();
  }

  int likely_option(int variable) {
    std::pair<double, int> best;
    int option = 0;
    for (const float odds : odds_of(variable)) {
      best = std::max(best, {odds * random_.jitter(noise_), option++});
    }
    return best.second;
  }

  Choices variant(std::vector<double> prices, double factor) {
    const double spread = std::max(factor - 1, 0.0) * kVariantSpread * first_price_ / count(prices);
    for (double& price : prices) price = (factor * price) + spread;
    relaxer_.set_prices(std::move(prices));
    for (int index = 0; index < kSettlingSteps; ++index) relaxer_.step({}, budget_);
    return messages_.decode(budget_);
  }

  Relaxer relaxer_;
  const Network& network_;
  Messages& messages_;
  const Root& root_;
  double noise_;
  Random& random_;
  Budget& budget_;
  double first_price_;
};

}  // namespace

Dive dive(Relaxer relaxer, const Root& root, double noise, Random& random, Budget& budget) {
  return Diver(std::move(relaxer), root, noise, random, budget).run();
}

}  // namespace shardplan::solver
