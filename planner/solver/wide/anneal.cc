#include "planner/solver/wide/anneal.h"

#include <algorithm>
#include <iterator>
#include <numbers>
#include <optional>
#include <utility>

namespace shardplan::solver {
namespace {

// No one schedule suits every model, so each run draws its own from these.
constexpr Range kTemperatureFall{1e-3, 0.03};
// A move is no hotter than this share of its heft, or small ones would only add noise. The share
// falls tenfold.
constexpr Range kFirstHeftShare{0.02, 0.5};
constexpr double kHeftShareFall = 0.1;
// At firmness 0 memory trades at its price. At 1, the end, overflow costs double and spare room
// earns nothing.
constexpr Range kFirstFirmness{0.02, 1};

// Only lively moves are swept while it is warm: those with at most so much regret for their heft,
// so many first temperatures of regret, and at least this share of the last temperature in heft.
constexpr Range kMostRegretByHeft{0.3, 5};
constexpr double kMostRegretByTemperature = 20;
constexpr double kLeastHeftByTemperature = 0.1;

// A move larger than this is tried in proportion less often.
constexpr int kLargestEagerMove = 100;

// A point that stays overfull gets a surcharge that grows each sweep, by a factor and by a share of
// its weight and of all weights. It fades once the point fits. A point that is found overfull late
// starts with a share of all weights.
constexpr double kSurchargeGrowth = 1.3;
constexpr double kSurchargeOfOwnWeight = 0.03;
constexpr double kSurchargeOfAllWeights = 0.003;
constexpr double kSurchargeFade = 0.85;
constexpr double kLateSurcharge = 0.3;

// Heat alone seldom takes a move that is much heftier than the temperature. So some runs force one:
// the best of a few drawn, among those whose regret is under this share of the gap.
constexpr double kKickedShare = 0.5;
constexpr int kKickDraws = 200;
constexpr int kKickCandidates = 3;
constexpr double kMostKickRegret = 0.5;

// The quench's sweeps: it tries every move from the first of these on, lets the kick go from the
// second, and gives up at the third.
constexpr int kFirstFullSweep = 3;
constexpr int kFirstUnheldSweep = 10;
constexpr int kMostQuenchSweeps = 80;

// In gaps above the best answer: a walk this near is worth a full sweep, this near worth checking
// at every point, and this far not worth fitting.
constexpr double kPromisingLag = 0.02;
constexpr double kTolerableLag = 0.1;
constexpr double kHopelessLag = 0.5;

class Annealer {
 public:
  Annealer(Walk& walk, Moves& moves, Random& random, Progress& progress)
      : walk_(walk),
        moves_(moves),
        random_(random),
        progress_(progress),
        surcharges_(walk.weights().size()) {}

  bool run(const Annealing& annealing) && {
    const Range temperature{annealing.temperature,
                            annealing.temperature * random_.within(kTemperatureFall)};
    const double first_heft_share = random_.within(kFirstHeftShare);
    const Range heft_share{first_heft_share, first_heft_share * kHeftShareFall};
    const Range firmness{random_.within(kFirstFirmness), 1};
    choose_moves(temperature);
    if (progress_.has_answer() && random_.fraction() < kKickedShare) kick(temperature.from);
    for (int index = 0; index < annealing.sweeps && !walk_.budget().spent(); ++index) {
      const double done = index / (annealing.sweeps - 1.0);
      sweep(temperature.at(done), heft_share.at(done), firmness.at(done));
    }
    return quench();
  }

 private:
  bool lags_by(double gaps) const {
    const auto best = static_cast<double>(progress_.cost());
    const auto gap = static_cast<double>(progress_.cost() - progress_.lower_bound());
    return progress_.has_answer() && walk_.cost() > best + (gaps * gap);
  }

  void choose_moves(Range temperature) {
    const double most_regret_by_heft = random_.within(kMostRegretByHeft);
    for (Move& move : moves_.all()) {
      if (move.heft == 0) continue;
      const bool is_lively = move.regret < most_regret_by_heft * move.heft &&
                             move.regret < kMostRegretByTemperature * temperature.from &&
                             move.heft > kLeastHeftByTemperature * temperature.to;
      (is_lively ? lively_ : others_).push_back(&move);
    }
  }

  void kick(double temperature) {
    const double most_regret =
        kMostKickRegret * (walk_.cost() - static_cast<double>(progress_.lower_bound()));
    Move* best = nullptr;
    for (int draw = 0; draw < kKickDraws && !moves_.all().empty(); ++draw) {
      Move& move = moves_.all()[random_.below(count(moves_.all()))];
      if (move.regret >= most_regret || move.heft <= temperature) continue;
      if (best != nullptr && move.regret / move.heft >= best->regret / best->heft) continue;
      best = &move;
      if (random_.one_in(kKickCandidates)) break;
    }
    if (best == nullptr) return;
    const std::span<const Change> changes = best->from(walk_.choices());
    walk_.foresee(changes, best->effect);
    walk_.make(changes, best->effect);
    held_ = changes.front();
  }

  bool quench() {
    for (int index = 0; index < kMostQuenchSweeps; ++index) {
      if (index == kFirstFullSweep) std::ranges::copy(others_, std::back_inserter(lively_));
      if (index == kFirstUnheldSweep) held_.reset();
      sweep(0, 0, 1);
      const bool has_tried_all = index > kFirstFullSweep;
      if (has_tried_all && walk_.budget().spent()) return walk_.submit(progress_);
      if (index > 0 && lags_by(kHopelessLag)) return false;
      if (walk_.overfull() || !(has_tried_all || lags_by(kPromisingLag))) continue;
      if (lags_by(kTolerableLag)) return false;
      const std::shared_ptr<const Watchlist> watched = walk_.tariff().watched;
      if (walk_.submit(progress_)) return true;
      carry_surcharges(watched->points);
    }
    return false;
  }

  // The walk now watches more points than `old_points`.
  void carry_surcharges(const std::vector<int>& old_points) {
    const std::vector<int>& points = walk_.tariff().watched->points;
    std::vector<double> carried(points.size(), kLateSurcharge * total_of(walk_.weights()));
    for (int old = 0; old < count(old_points); ++old) {
      carried[std::ranges::lower_bound(points, old_points[old]) - points.begin()] =
          surcharges_[old];
    }
    surcharges_ = std::move(carried);
  }

  void set_rates(double firmness, bool fades) {
    const std::vector<double>& weights = walk_.weights();
    const double shared = kSurchargeOfAllWeights * total_of(weights);
    overflow_rates_.resize(weights.size());
    spare_rates_.resize(weights.size());
    for (int point = 0; point < count(weights); ++point) {
      double& surcharge = surcharges_[point];
      if (walk_.excess()[point] > 0) {
        surcharge = (kSurchargeGrowth * surcharge) +
                    (firmness * ((kSurchargeOfOwnWeight * weights[point]) + shared));
      } else if (fades) {
        surcharge *= kSurchargeFade;
      }
      overflow_rates_[point] = (weights[point] * (1 + firmness)) + surcharge;
      spare_rates_[point] = walk_.tariff().prices[point] * (1 - firmness);
    }
  }

  double energy_of(const Effect& effect) const {
    double energy = effect.cost;
    for (const auto [begin, end, bytes] : effect.shifts) {
      for (int point = begin; point < end; ++point) {
        const double excess = walk_.excess()[point];
        const double overflow = std::max(excess + bytes, 0.0) - std::max(excess, 0.0);
        energy += (overflow * overflow_rates_[point]) + ((bytes - overflow) * spare_rates_[point]);
      }
      walk_.budget().spend(2 + end - begin);
    }
    return energy;
  }

  bool undoes_kick(std::span<const Change> changes) const {
    return held_ && std::ranges::any_of(changes, [&](const Change& change) {
             return change.variable == held_->variable && change.option != held_->option;
           });
  }

  // Metropolis's rule. Beyond so many temperatures the odds are not worth a draw.
  bool accepts(double energy, double temperature) {
    constexpr double kNegligible = 12;
    return energy < 0 ||
           (energy < kNegligible * temperature &&
            energy < -std::numbers::ln2 * temperature * rough_log2(random_.fraction()));
  }

  void sweep(double temperature, double heft_share, double firmness) {
    const bool is_warm = temperature > 0;
    set_rates(firmness, is_warm);
    random_.shuffle(lively_);
    for (Move* move : lively_) {
      if (is_warm && move->size > kLargestEagerMove &&
          random_.below(move->size) > kLargestEagerMove)
        continue;
      const std::span<const Change> changes = move->from(walk_.choices());
      walk_.foresee(changes, move->effect);
      const double own_temperature = std::min(temperature, heft_share * move->heft);
      if (accepts(energy_of(move->effect), own_temperature) && !undoes_kick(changes)) {
        walk_.make(changes, move->effect);
      }
    }
  }

  Walk& walk_;
  Moves& moves_;
  Random& random_;
  Progress& progress_;
  std::vector<Move*> lively_;
  std::vector<Move*> others_;
  std::optional<Change> held_;  // of the kick
  // By watched point:
  std::vector<double> surcharges_;
  std::vector<double> overflow_rates_;
  std::vector<double> spare_rates_;
};

}  // namespace

bool anneal(Walk& walk, Moves& moves, const Annealing& annealing, Random& random,
            Progress& progress) {
  return Annealer(walk, moves, random, progress).run(annealing);
}

}  // namespace shardplan::solver
