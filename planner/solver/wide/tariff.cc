#include "planner/solver/wide/tariff.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace shardplan::solver {
namespace {

// A price step's time and memory are quadratic in the points watched.
constexpr int kMostWatched = 2048;

// So many points are added at a time, or one for every few that are watched already. Pricing them
// usually relieves many others.
constexpr int kLeastAddedAtOnce = 16;
constexpr int kWatchedPerAdded = 4;

// A load before its usages have their final address.
struct Stretch {
  int variable = 0;
  int begin = 0;
  int end = 0;
  size_t first = 0;
};

// Saturating understates a usage, so bounds stay safe.
void add_usages(std::span<const int64_t> usages, int64_t* sums) {
  for (size_t option = 0; option < usages.size(); ++option) {
    sums[option] += std::min(usages[option], std::numeric_limits<int64_t>::max() - sums[option]);
  }
}

class WatchlistWriter {
 public:
  WatchlistWriter(const Network& network, std::vector<int> points)
      : network_(network), watched_before_(network.model->rooms.size() + 1) {
    for (const int point : points) {
      list_->rooms.push_back(network.model->rooms[point]);
      watched_before_[point + 1] = 1;
    }
    std::partial_sum(watched_before_.begin(), watched_before_.end(), watched_before_.begin());
    list_->points = std::move(points);
  }

  std::shared_ptr<const Watchlist> run(Budget& budget) && {
    for (int variable = 0; variable < network_.variables(); ++variable) add_variable(variable);
    list_->loads = Lists<Load>(network_.variables(), [&](const auto& add) {
      for (const auto [variable, begin, end, first] : stretches_) {
        const auto usages =
            std::span(list_->usages).subspan(first, network_.vertices[variable].options);
        add(variable, Load{variable, begin, end, usages});
      }
    });
    budget.spend(work_ + count(watched_before_));
    return std::move(list_);
  }

 private:
  void add_variable(int variable) {
    loads_.clear();
    for (const Load& load : network_.loads[variable]) {
      const int begin = watched_before_[load.begin];
      const int end = watched_before_[load.end];
      if (begin < end) loads_.push_back({variable, begin, end, load.usages});
      work_ += (3 * kWorkPerLookup) + (2 * int64_t{count(load.usages)});
    }
    if (loads_.empty()) return;
    list_->holders.push_back(variable);
    std::ranges::sort(loads_, {}, [](const Load& load) { return std::pair(load.begin, load.end); });
    const Load* last = nullptr;
    for (const Load& load : loads_) {
      if (last == nullptr || last->begin != load.begin || last->end != load.end) {
        stretches_.push_back({variable, load.begin, load.end, list_->usages.size()});
        list_->usages.resize(list_->usages.size() + load.usages.size());
      }
      add_usages(load.usages, &list_->usages[stretches_.back().first]);
      last = &load;
    }
  }

  const Network& network_;
  std::vector<int> watched_before_;  // by point of the model
  std::shared_ptr<Watchlist> list_ = std::make_shared<Watchlist>();
  std::vector<Stretch> stretches_;
  std::vector<Load> loads_;  // of one variable
  int64_t work_ = 0;
};

}  // namespace

Tariff empty_tariff(const Network& network) {
  const auto watched = std::make_shared<Watchlist>();
  watched->loads = Lists<Load>(network.variables(), [](const auto&) {});
  return {watched};
}

Tariff rewatch(const Network& network, const Tariff& tariff, std::vector<int> points,
               Budget& budget) {
  std::ranges::sort(points);
  points.erase(std::ranges::unique(points).begin(), points.end());
  const std::vector<int>& old = tariff.watched->points;
  if (points == old) return tariff;
  std::vector<double> prices;
  prices.reserve(points.size());
  for (const int point : points) {
    const auto found = std::ranges::lower_bound(old, point);
    prices.push_back(found != old.end() && *found == point ? tariff.prices[found - old.begin()]
                                                           : 0);
  }
  return {WatchlistWriter(network, std::move(points)).run(budget), std::move(prices)};
}

std::vector<int> overlooked_points(const Tariff& tariff, std::span<const double> excess) {
  const std::vector<int>& watched = tariff.watched->points;
  std::vector<std::pair<double, int>> found;
  for (int gap = 0; gap <= count(watched); ++gap) {
    const int begin = gap > 0 ? watched[gap - 1] + 1 : 0;
    const int end = gap < count(watched) ? watched[gap] : count(excess);
    if (begin == end) continue;
    const auto fullest = std::max_element(excess.begin() + begin, excess.begin() + end);
    const double known =
        std::max({0.0, begin > 0 ? excess[begin - 1] : 0, end < count(excess) ? excess[end] : 0});
    if (*fullest > known) found.emplace_back(known - *fullest, fullest - excess.begin());
  }
  std::ranges::sort(found);
  std::vector<int> points(
      std::min({count(found), std::max(kLeastAddedAtOnce, count(watched) / kWatchedPerAdded),
                std::max(kMostWatched - count(watched), 0)}));
  for (int index = 0; index < count(points); ++index) points[index] = found[index].second;
  return points;
}

PriceSums::PriceSums(std::span<const double> prices) : before_(prices.size() + 1) {
  std::partial_sum(prices.begin(), prices.end(), before_.begin() + 1);
}

std::vector<double> excess_after(std::vector<double> changes, std::span<const int64_t> rooms) {
  changes.pop_back();
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  for (int point = 0; point < count(rooms); ++point)
    changes[point] -= static_cast<double>(rooms[point]);
  return changes;
}

}  // namespace shardplan::solver
