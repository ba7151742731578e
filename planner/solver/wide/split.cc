#include "planner/solver/wide/split.h"

#include <algorithm>
#include <cmath>

namespace shardplan::solver {
namespace {

// Splitting by memory lifts the bound by about the charge's deviation, if that. It is worth it
// while the deviation is this share of the gap, and the variable is not all but certain.
constexpr double kLeastDeviationShare = 0.1;
constexpr double kCertainOdds = 0.999;

// Keeps odds that have all vanished from dividing by zero.
constexpr double kLeastOdds = 1e-30;

// What the relaxation makes of one variable.
struct Doubt {
  int variable = 0;
  int open_options = 0;
  int likeliest = 0;
  double certainty = 0;  // the odds of that option
  double mean_charge = 0;
  double charge_deviation = 0;
};

Doubt doubt_about(int variable, const Relaxer& relaxer, std::span<const float> odds,
                  const PriceSums& prices) {
  Doubt doubt{.variable = variable};
  double all_odds = 0;
  double squares = 0;
  for (int option = 0; option < count(odds); ++option) {
    if (relaxer.banned(variable)[option] != 0) continue;
    if (++doubt.open_options == 1 || odds[option] > odds[doubt.likeliest]) doubt.likeliest = option;
    const double charge = charge_for(option, relaxer.tariff().loads(variable), prices);
    all_odds += odds[option];
    doubt.mean_charge += odds[option] * charge;
    squares += odds[option] * charge * charge;
  }
  all_odds = std::max(all_odds, kLeastOdds);
  doubt.certainty = odds[doubt.likeliest] / all_odds;
  doubt.mean_charge /= all_odds;
  const double variance = (squares / all_odds) - (doubt.mean_charge * doubt.mean_charge);
  if (doubt.certainty < kCertainOdds) doubt.charge_deviation = std::sqrt(std::max(variance, 0.0));
  return doubt;
}

template <typename IsFirst>
Split split_by(int variable, const Relaxer& relaxer, const IsFirst& is_first) {
  Split split{variable};
  const std::span<const uint8_t> banned = relaxer.banned(variable);
  for (int option = 0; option < count(banned); ++option) {
    if (banned[option] == 0) split.sides[is_first(option) ? 0 : 1].push_back(option);
  }
  return split;
}

}  // namespace

std::optional<Split> choose_split(const Relaxer& relaxer, std::span<const float> odds,
                                  const Root& root, Cost gap) {
  const Network& network = relaxer.network();
  const PriceSums prices(relaxer.tariff().prices);
  std::vector<Doubt> doubts;
  for (int variable = 0; variable < network.variables(); ++variable) {
    const Doubt doubt =
        doubt_about(variable, relaxer, network.vertices[variable].row_of(odds), prices);
    if (doubt.open_options > 1) doubts.push_back(doubt);
  }
  if (doubts.empty()) return std::nullopt;

  const Doubt lumpiest = std::ranges::max(doubts, {}, &Doubt::charge_deviation);
  if (lumpiest.charge_deviation > kLeastDeviationShare * static_cast<double>(gap)) {
    const std::span<const Load> loads = relaxer.tariff().loads(lumpiest.variable);
    Split split = split_by(lumpiest.variable, relaxer, [&](int option) {
      return charge_for(option, loads, prices) > lumpiest.mean_charge;
    });
    if (!split.sides[0].empty() && !split.sides[1].empty()) return split;
  }
  const Doubt weightiest = std::ranges::max(doubts, {}, [&](const Doubt& doubt) {
    return root.importance[doubt.variable] * (1 - doubt.certainty);
  });
  return split_by(weightiest.variable, relaxer,
                  [&](int option) { return option == weightiest.likeliest; });
}

}  // namespace shardplan::solver
