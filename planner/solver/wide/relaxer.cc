#include "planner/solver/wide/relaxer.h"

#include <algorithm>
#include <utility>

#include "planner/solver/wide/certificate.h"

namespace shardplan::solver {
namespace {

// Prices start to move as if the largest room were worth this share of the stake.
constexpr double kLeastMemoryWorth = 0.02;

// Where nothing fits, prices would rise for ever. They stop once memory is worth so many ceilings.
constexpr double kMostMemoryWorth = 1e4;

// Before a proof, so many steps with plain minima recover what softness has cost the bound.
constexpr int kHardSteps = 2;

// By point of the model.
std::vector<double> expected_excess(const Network& network, const Messages& messages,
                                    Budget& budget) {
  const Model& model = *network.model;
  std::vector<double> changes(model.rooms.size() + 1);
  int64_t work = 3 * int64_t{model.points()};
  for (const Load& load : model.loads) {
    const std::span<const float> odds = network.vertices[load.variable].row_of(messages.odds());
    double usage = 0;
    for (size_t option = 0; option < odds.size(); ++option) {
      usage += odds[option] * static_cast<double>(load.usages[option]);
    }
    changes[load.begin] += usage;
    changes[load.end] -= usage;
    work += kWorkPerLookup + count(odds);
  }
  budget.spend(work);
  return excess_after(std::move(changes), model.rooms);
}

}  // namespace

Relaxer::Relaxer(const Network& network, Dual start, std::span<const Ban> bans)
    : network_(&network),
      messages_(network, std::move(start.from_later)),
      tariff_(std::move(start.tariff)),
      banned_(network.costs.size()),
      stake_(start.stake) {
  for (const auto [variable, option] : bans) {
    banned_[network.vertices[variable].first + option] = 1;
    messages_.costs(variable)[option] = kernels::kBarred;
  }
}

double Relaxer::step(const Pace& pace, Budget& budget) {
  if (!is_charged_) charge_memory(budget);
  const double temperature = pace.temperature * stake_ / network_->variables();
  double estimate = messages_.exchange(temperature, pace.momentum, budget) +
                    static_cast<double>(network_->model->fixed_cost);
  for (int point = 0; point < tariff_.points(); ++point) {
    estimate -= tariff_.prices[point] * static_cast<double>(tariff_.watched->rooms[point]);
  }
  if (pace.price_rate == 0 || tariff_.points() == 0) return estimate;

  const double room = tariff_.largest_room();
  const PriceStep price_step{.temperature = temperature,
                             .rate = pace.price_rate,
                             .gain = gain_.value(),
                             .least_price = kLeastMemoryWorth * stake_ / room};
  std::vector<double> prices = step_prices(*network_, messages_, tariff_, price_step, budget);
  gain_.observe(tariff_.prices, prices);
  if (total_of(prices) * room < kMostMemoryWorth * static_cast<double>(network_->ceiling + 1)) {
    set_prices(std::move(prices));
  }
  return estimate;
}

void Relaxer::review_points(IdlePoints idle, Budget& budget) {
  const std::vector<double> excess = expected_excess(*network_, messages_, budget);
  std::vector<int> points = overlooked_points(tariff_, excess);
  for (int index = 0; index < tariff_.points(); ++index) {
    const int point = tariff_.watched->points[index];
    if (idle == kKeepIdle || tariff_.prices[index] > 0 || excess[point] > 0)
      points.push_back(point);
  }
  tariff_ = rewatch(*network_, tariff_, std::move(points), budget);
}

void Relaxer::set_prices(std::vector<double> prices) {
  tariff_.prices = std::move(prices);
  is_charged_ = false;
}

void Relaxer::raise_stake(double bound) {
  stake_ = std::max(stake_, bound - static_cast<double>(network_->floor));
}

Cost Relaxer::prove(Budget& budget) {
  for (int index = 0; index < kHardSteps && !budget.spent(); ++index) step({}, budget);
  return certify(*network_, tariff_, messages_.from_later(), banned_, budget);
}

void Relaxer::charge_memory(Budget& budget) {
  const PriceSums sums(tariff_.prices);
  int64_t work = 0;
  for (int variable = 0; variable < network_->variables(); ++variable) {
    if (network_->loads[variable].empty() || messages_.fixed(variable) != Messages::kFree) continue;
    const std::span<float> costs = messages_.costs(variable);
    std::ranges::copy(network_->vertices[variable].row_of(network_->costs), costs.begin());
    for (const Load& load : tariff_.loads(variable)) {
      const auto price = static_cast<float>(sums.of(load));
      if (price == 0) continue;
      for (size_t option = 0; option < costs.size(); ++option) {
        costs[option] += price * static_cast<float>(load.usages[option]);
      }
      work += kWorkPerLookup + count(costs);
    }
    const std::span<const uint8_t> bans = banned(variable);
    for (size_t option = 0; option < costs.size(); ++option) {
      costs[option] =
          bans[option] != 0 ? kernels::kBarred : std::min(costs[option], kernels::kBarred);
    }
    work += (2 * kWorkPerLookup) + count(costs);
  }
  budget.spend(work);
  is_charged_ = true;
}

}  // namespace shardplan::solver
