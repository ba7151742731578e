#include "planner/solver/exact/pricing.h"

#include <algorithm>
#include <utility>

#include "planner/solver/exact/repair.h"
#include "planner/solver/memory.h"

namespace shardplan::solver {
namespace {

// How many relaxations are kept besides the free and the leanest. Each sharpens the bounds of
// branching and slows its every step. Large ones are kept only up to 128 MiB in all.
constexpr int kPricedKept = 8;
constexpr int64_t kMostEntriesKept = int64_t{1} << 24;

// Both searches nearly always end sooner.
constexpr int kMostSecantSteps = 24;
constexpr int kMostSubgradientSteps = 200;

// A subgradient step aims half as high after this many in a row have not raised the bound, and the
// search ends once that has happened this often.
constexpr int kStallsPerHalving = 3;
constexpr int kMostHalvings = 10;

// Slopes are fractions of the largest room with this many bits, and at most 2^10 rooms, so that
// the sum of their squares fits.
constexpr int kSlopeBits = 20;
constexpr Wide kSteepestSlope = Wide{1} << (kSlopeBits + 10);

class PriceSearch {
 public:
  PriceSearch(const Elimination& elimination, Progress& progress, Budget& budget)
      : elimination_(elimination),
        model_(elimination.model()),
        progress_(progress),
        budget_(budget),
        reserve_(budget.left() / 4) {}

  std::vector<Relaxation> run() && {
    kept_.push_back(relax(Prices()));
    if (progress_.settled() || model_.points() == 0) return std::move(kept_);
    kept_.push_back(relax(Prices::memory_only(model_)));

    ceiling_ = cost_ceiling(model_);
    cost_bits_ = cost_bits_for(ceiling_);
    if (model_.points() == 1) {
      follow_secants();
    } else {
      follow_subgradients();
    }
    for (Relaxation& relaxation : priced_) kept_.push_back(std::move(relaxation));
    return std::move(kept_);
  }

 private:
  // An assignment's bound as a function of the price of a single point: cost - price * left.
  struct Line {
    Cost cost = 0;
    Wide left = 0;
    bool operator==(const Line&) const = default;
  };

  bool may_go_on() const { return !progress_.settled() && budget_.left() > reserve_; }

  Relaxation relax(Prices prices) {
    Relaxation relaxation = elimination_.relax(std::move(prices), budget_);
    progress_.raise_bound(relaxation.bound());
    progress_.offer(relaxation.choices);
    return relaxation;
  }

  // Keeps the relaxations with the highest bounds, the highest first.
  void keep(Relaxation relaxation) {
    const auto place = std::ranges::find_if(
        priced_, [&](const Relaxation& other) { return other.bound() < relaxation.bound(); });
    priced_.insert(place, std::move(relaxation));
    const int64_t affordable = kMostEntriesKept / count(priced_.front().entries);
    if (count(priced_) > std::clamp<int64_t>(affordable, 1, kPricedKept)) priced_.pop_back();
  }

  Line line_of(const Choices& choices) const {
    return {std::min(total_cost(model_, choices), ceiling_), room_left(model_, choices).front()};
  }

  // With one point the bound is the lower envelope of all lines. It peaks where an overfull
  // assignment's line meets that of one that fits; try there, and replace one of the two.
  void follow_secants() {
    Line overfull = line_of(kept_[0].choices);
    Line fitting = line_of(kept_[1].choices);
    if (overfull.left >= 0 || fitting.left < 0) return;
    for (int step = 0; step < kMostSecantSteps && may_go_on(); ++step) {
      const Wide rise = Wide{fitting.cost - overfull.cost}
                        << (cost_bits_ + usage_bits(model_.rooms));
      const auto price = static_cast<int64_t>(
          std::clamp<Wide>(rise / (fitting.left - overfull.left), 0, kHighestPrice));
      Relaxation relaxation = relax(Prices(model_.rooms, {{price}}, cost_bits_));
      const Line line = line_of(relaxation.choices);
      keep(std::move(relaxation));
      if (std::exchange(line.left < 0 ? overfull : fitting, line) == line) return;
    }
  }

  // Moves the prices along the overflow of `choices`, as far as would raise the bound by `aim` if
  // they stayed the best (Polyak's step). False if no price can move.
  bool step_prices(const Choices& choices, Cost aim, std::vector<int64_t>& prices) const {
    std::vector<Wide> slopes = room_left(model_, choices);
    const int bits = usage_bits(model_.rooms);
    Wide squares = 0;
    for (int point = 0; point < model_.points(); ++point) {
      const Wide lowest = prices[point] > 0 ? -kSteepestSlope : 0;
      slopes[point] = std::clamp(-((slopes[point] << kSlopeBits) >> bits), lowest, kSteepestSlope);
      squares += slopes[point] * slopes[point];
    }
    if (squares == 0) return false;
    for (int point = 0; point < model_.points(); ++point) {
      const Wide change = (Wide{aim} << (cost_bits_ + kSlopeBits)) * slopes[point] / squares;
      prices[point] = static_cast<int64_t>(
          std::clamp<Wide>(prices[point] + change, 0, kHighestPrice / model_.points()));
    }
    return true;
  }

  // With several points a relaxation's choices seldom fit everywhere, so the best are repaired.
  void follow_subgradients() {
    std::vector<int64_t> prices(model_.rooms.size());
    Choices choices = kept_[0].choices;
    if (may_go_on()) progress_.offer(repair(model_, choices, budget_));
    int stalls = 0;
    int halvings = 0;
    for (int step = 0; step < kMostSubgradientSteps && may_go_on(); ++step) {
      const Cost best_bound = progress_.lower_bound();
      const Cost gap = std::min(progress_.cost(), ceiling_) - best_bound;
      if (!step_prices(choices, std::max<Cost>(gap >> halvings, 1), prices)) return;
      Relaxation relaxation = relax(Prices(model_.rooms, prices, cost_bits_));
      choices = relaxation.choices;
      keep(std::move(relaxation));
      if (progress_.lower_bound() > best_bound) {
        stalls = 0;
        progress_.offer(repair(model_, choices, budget_));
      } else if (++stalls % kStallsPerHalving == 0 && ++halvings > kMostHalvings) {
        return;
      }
    }
  }

  const Elimination& elimination_;
  const Model& model_;
  Progress& progress_;
  Budget& budget_;
  int64_t reserve_;  // the work left for branching
  Cost ceiling_ = 0;
  int cost_bits_ = 0;
  std::vector<Relaxation> kept_;
  std::vector<Relaxation> priced_;
};

}  // namespace

std::vector<Relaxation> search_prices(const Elimination& elimination, Progress& progress,
                                      Budget& budget) {
  return PriceSearch(elimination, progress, budget).run();
}

}  // namespace shardplan::solver
