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
    : network_(&network), budget_(&budget), tariff_(empty_tariff(network)), usage_change_(1) {
  move_to(std::move(choices));
}

bool Walk::overfull() const {
  return std::ranges::any_of(excess_, [](double excess) { return excess > 0; });
}

double Walk::priced_cost() const {
  return std::inner_product(excess_.begin(), excess_.end(), tariff_.prices.begin(), cost_);
}

void Walk::move_to(Choices choices) {
  choices_ = std::move(choices);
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
  measure_memory();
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
  usage_change_.assign(tariff_.prices.size() + 1, 0);
  measure_memory();
  weights_ = tariff_.prices;
  if (weights_.empty()) return;
  const double spread =
      (kSpreadShare * total_of(weights_)) + (kLeastSpreadWorth * stake_ / tariff_.largest_room());
  for (double& weight : weights_) weight += spread / tariff_.points();
}

Effect Walk::attempt(std::span<const Change> changes) {
  way_back_.clear();
  cost_change_ = 0;
  begin_ = tariff_.points();
  end_ = 0;
  for (const auto [variable, option] : changes) {
    if (choices_[variable] != option) change(variable, option);
  }
  begin_ = std::min(begin_, end_);
  for (int point = begin_ + 1; point < end_; ++point)
    usage_change_[point] += usage_change_[point - 1];
  usage_change_[end_] = 0;
  budget_->spend((5 * kWorkPerLookup) + (3 * int64_t{end_ - begin_}) + count(changes));
  return {cost_change_, begin_, std::span(usage_change_).subspan(begin_, end_ - begin_)};
}

void Walk::change(int variable, int option) {
  const int old = std::exchange(choices_[variable], option);
  way_back_.push_back({variable, old});
  const std::span<const Cost> costs = network_->model->costs[variable];
  cost_change_ += static_cast<double>(costs[option] - costs[old]);
  for (const Arc& arc : network_->arcs[variable]) {
    const int theirs = choices_[arc.neighbour];
    cost_change_ += static_cast<double>(arc.at(option, theirs) - arc.at(old, theirs));
  }
  for (const Load& load : tariff_.loads(variable)) {
    const auto more = static_cast<double>(load.usages[option] - load.usages[old]);
    if (more == 0) continue;
    usage_change_[load.begin] += more;
    usage_change_[load.end] -= more;
    begin_ = std::min(begin_, load.begin);
    end_ = std::max(end_, load.end);
  }
  budget_->spend(kWorkPerLookup *
                 (2 + count(network_->arcs[variable]) + count(tariff_.loads(variable))));
}

void Walk::keep() {
  cost_ += cost_change_;
  for (int point = begin_; point < end_; ++point)
    excess_[point] += std::exchange(usage_change_[point], 0);
}

void Walk::undo() {
  for (const auto [variable, option] : way_back_) choices_[variable] = option;
  std::fill(usage_change_.begin() + begin_, usage_change_.begin() + end_, 0);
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
  std::vector<int> points =
      overlooked_points(tariff_, excess_after(std::move(changes), model.rooms));
  if (!points.empty()) {
    std::ranges::copy(tariff_.watched->points, std::back_inserter(points));
    watch(rewatch(*network_, tariff_, std::move(points), *budget_));
    return false;
  }
  move_to(std::move(choices_));  // rids the sums of their rounding
  if (cost_ <= static_cast<double>(progress.cost()) && progress.offer(choices_))
    budget_->spend(3 * work);
  return true;
}

}  // namespace shardplan::solver
