#include "planner/solver/wide/walk.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace shardplan::solver {
namespace {

// The share of all prices that is added to the weights, evenly; and where nothing has a price, the
// share of the stake that the rooms are then worth.
constexpr double kSpreadShare = 0.02;
constexpr double kLeastSpreadWorth = 1e-6;

}  // namespace

Walk::Walk(const Network& network, Choices choices, Budget& budget)
    : network_(&network),
      budget_(&budget),
      choices_(std::move(choices)),
      disturbed_at_(choices_.size()) {
  measure_cost();
  watch(empty_tariff(network));
}

bool Walk::overfull() const {
  return std::ranges::any_of(excess_, [](double excess) { return excess > 0; });
}

double Walk::priced_cost() const {
  return std::inner_product(excess_.begin(), excess_.end(), tariff_.prices.begin(), cost_);
}

void Walk::move_to(const Choices& choices) {
  for (int variable = 0; variable < count(choices); ++variable)
    set_choice(variable, choices[variable]);
  measure_cost();
  measure_memory();
}

void Walk::set_choice(int variable, int option) {
  if (std::exchange(choices_[variable], option) == option) return;
  disturbed_at_[variable] = ++time_;
  for (const Arc& arc : network_->arcs[variable]) disturbed_at_[arc.neighbour] = time_;
  budget_->spend(kWorkPerLookup + (2 * int64_t{network_->degree(variable)}));
}

void Walk::measure_cost() {
  const Model& model = *network_->model;
  cost_ = static_cast<double>(model.fixed_cost);
  for (int variable = 0; variable < model.variables(); ++variable) {
    cost_ += static_cast<double>(model.costs[variable][choices_[variable]]);
    for (const Arc& arc :
         network_->arcs[variable].first(network_->vertices[variable].neighbours[kEarlier])) {
      cost_ += static_cast<double>(arc.at(choices_[variable], choices_[arc.neighbour]));
    }
  }
  budget_->spend(kWorkPerLookup * (model.variables() + count(model.links)));
}

void Walk::measure_memory() {
  std::vector<double> changes(tariff_.prices.size() + 1);
  for (const int variable : tariff_.watched->holders) {
    for (const Load& load : tariff_.loads(variable)) {
      changes[load.begin] += static_cast<double>(load.usages[choices_[variable]]);
      changes[load.end] -= static_cast<double>(load.usages[choices_[variable]]);
    }
  }
  budget_->spend(kWorkPerLookup * count(tariff_.watched->holders));
  excess_ = excess_after(std::move(changes), tariff_.watched->rooms);
}

void Walk::adopt_prices(const Tariff& tariff, double stake) {
  stake_ = stake;
  std::vector<int> points = tariff.watched->points;
  std::ranges::copy(tariff_.watched->points, std::back_inserter(points));
  watch(rewatch(*network_, tariff, std::move(points), *budget_));
}

void Walk::watch(Tariff tariff) {
  tariff_ = std::move(tariff);
  watched_at_ = ++time_;
  usage_steps_.assign(tariff_.prices.size() + 1, 0);
  measure_memory();
  weights_ = tariff_.prices;
  if (weights_.empty()) return;
  const double spread =
      (kSpreadShare * total_of(weights_)) + (kLeastSpreadWorth * stake_ / tariff_.largest_room());
  for (double& weight : weights_) weight += spread / tariff_.points();
}

void Walk::foresee(std::span<const Change> changes, Effect& effect) {
  const auto is_disturbed = [&](const Change& change) {
    return disturbed_at_[change.variable] > effect.time;
  };
  budget_->spend((4 * kWorkPerLookup) + count(changes));
  if (watched_at_ > effect.time || std::ranges::any_of(changes, is_disturbed))
    work_out(changes, effect);
}

void Walk::work_out(std::span<const Change> changes, Effect& effect) {
  effect.cost = 0;
  effect.time = time_;
  int64_t lookups = 0;
  for (const auto [variable, option] : changes) {
    const int old = std::exchange(choices_[variable], option);
    if (old == option) continue;
    way_back_.push_back({variable, old});
    const std::span<const Cost> costs = network_->model->costs[variable];
    effect.cost += static_cast<double>(costs[option] - costs[old]);
    for (const Arc& arc : network_->arcs[variable]) {
      const int theirs = choices_[arc.neighbour];
      effect.cost += static_cast<double>(arc.at(option, theirs) - arc.at(old, theirs));
    }
    for (const Load& load : tariff_.loads(variable)) {
      const auto more = static_cast<double>(load.usages[option] - load.usages[old]);
      usage_steps_[load.begin] += more;
      usage_steps_[load.end] -= more;
    }
    lookups += 2 + network_->degree(variable) + count(tariff_.loads(variable));
  }
  for (const auto [variable, option] : way_back_) choices_[variable] = option;
  way_back_.clear();

  effect.shifts.clear();
  Shift shift;
  for (int point = 0; point < count(usage_steps_); ++point) {
    if (usage_steps_[point] == 0) continue;
    if (shift.bytes != 0) effect.shifts.push_back({shift.begin, point, shift.bytes});
    shift = {.begin = point, .bytes = shift.bytes + std::exchange(usage_steps_[point], 0)};
  }
  budget_->spend((kWorkPerLookup * lookups) + count(usage_steps_));
}

void Walk::make(std::span<const Change> changes, const Effect& effect) {
  for (const auto [variable, option] : changes) set_choice(variable, option);
  cost_ += effect.cost;
  for (const auto [begin, end, bytes] : effect.shifts) {
    for (int point = begin; point < end; ++point) excess_[point] += bytes;
  }
}

bool Walk::submit(Progress& progress) {
  if (overfull()) return false;
  const Model& model = *network_->model;
  std::vector<double> changes(model.rooms.size() + 1);
  for (const Load& load : model.loads) {
    changes[load.begin] += static_cast<double>(load.usages[choices_[load.variable]]);
    changes[load.end] -= static_cast<double>(load.usages[choices_[load.variable]]);
  }
  const int64_t work = (4 * int64_t{count(model.loads)}) + (3 * int64_t{model.points()});
  budget_->spend(work);
  const std::vector<double> excess = excess_after(std::move(changes), model.rooms);
  if (!excess.empty() && std::ranges::max(excess) > 0) {
    std::vector<int> points = overlooked_points(tariff_, excess);
    std::ranges::copy(tariff_.watched->points, std::back_inserter(points));
    watch(rewatch(*network_, tariff_, std::move(points), *budget_));
    return false;
  }
  measure_cost();  // rids the sums of their rounding
  measure_memory();
  if (cost_ <= static_cast<double>(progress.cost()) && progress.offer(choices_))
    budget_->spend(3 * work);
  return true;
}

}  // namespace shardplan::solver
