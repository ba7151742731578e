#include "planner/solver/wide/price_step.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace shardplan::solver {
namespace {

// Neighbouring points hold nearly the same loads. Making each a little stiffer in itself keeps
// prices from swinging between them.
constexpr double kRidge = 1.05;

// A load's own price counts as at least this share of all prices, when judging how it will respond.
constexpr double kLeastPriceShare = 0.02;

// A load that is now empty may yet respond, as if it held this share of its largest usage.
constexpr double kDormantShare = 0.001;

// How much the undecided variables' variance stiffens a step.
constexpr double kVarianceWeight = 0.4;

// A step need only be roughly right, as the next corrects it.
constexpr int kSolvingSweeps = 20;

// The gain grows slowly and falls fast, so that it comes to rest just short of swinging.
constexpr double kGainGrowth = 1.15;
constexpr double kGainFall = 0.6;
constexpr double kLeastGain = 0.05;
constexpr double kMostGain = 4;

// How many bytes leave one point when the price at another rises by one. Symmetric.
class Response {
 public:
  explicit Response(int points) : points_(points), entries_(static_cast<size_t>(points) * points) {}

  double& at(int row, int column) {
    return entries_[(static_cast<size_t>(row) * points_) + column];
  }

  // A load counts for every pair of its points. It is noted at its corner until spread() is called.
  void add(const Load& load, double bytes) { at(load.begin, load.end - 1) += bytes; }

  void spread() {
    for (int row = 0; row < points_; ++row) {
      double reaching = 0;
      for (int column = points_ - 1; column >= row; --column) {
        reaching += at(row, column);
        set_both_ways(row, column, reaching + (row > 0 ? at(row - 1, column) : 0));
      }
    }
    for (int point = 0; point < points_; ++point) at(point, point) *= kRidge;
  }

 private:
  void set_both_ways(int a, int b, double bytes) { at(a, b) = at(b, a) = bytes; }

  int points_;
  std::vector<double> entries_;
};

struct Moments {
  double mean = 0;
  double variance = 0;
  double most = 0;
};

Moments moments_of(const Load& load, std::span<const float> odds) {
  Moments moments;
  for (size_t option = 0; option < odds.size(); ++option) {
    const auto usage = static_cast<double>(load.usages[option]);
    moments.mean += odds[option] * usage;
    moments.variance += odds[option] * usage * usage;
    moments.most = std::max(moments.most, usage);
  }
  moments.variance = std::max(moments.variance - (moments.mean * moments.mean), 0.0);
  return moments;
}

// The prices, none negative, whose response would remove `excess` (projected Gauss-Seidel).
std::vector<double> prices_removing(std::vector<double> excess, Response& response,
                                    std::vector<double> prices) {
  for (int sweep = 0; sweep < kSolvingSweeps; ++sweep) {
    for (int point = 0; point < count(prices); ++point) {
      const double stiffness = response.at(point, point);
      const double change = stiffness > 0 ? std::max(excess[point] / stiffness, -prices[point]) : 0;
      if (change == 0) continue;
      prices[point] += change;
      for (int other = 0; other < count(prices); ++other)
        excess[other] -= change * response.at(point, other);
    }
  }
  return prices;
}

// The most by which the price of any stretch of points differs.
double largest_change(const std::vector<double>& from, const std::vector<double>& to) {
  double sum = 0;
  double lowest = 0;
  double highest = 0;
  for (size_t point = 0; point < from.size(); ++point) {
    sum += to[point] - from[point];
    lowest = std::min(lowest, sum);
    highest = std::max(highest, sum);
  }
  return highest - lowest;
}

}  // namespace

// Loads mostly reach from the start or to the end, so two changes are compared by what they do to
// the prices of such stretches.
void Gain::observe(const std::vector<double>& from, const std::vector<double>& to) {
  std::vector<double> change(to.size());
  std::ranges::transform(to, from, change.begin(), std::minus());
  if (change.size() == last_change_.size()) {
    const PriceSums now(change);
    const PriceSums last(last_change_);
    double agreement = 0;
    for (int point = 1; point <= count(change); ++point) {
      for (const Load& stretch : {Load{.end = point}, Load{.begin = point, .end = count(change)}}) {
        agreement += now.of(stretch) * last.of(stretch);
      }
    }
    value_ = std::clamp(value_ * (agreement > 0 ? kGainGrowth : kGainFall), kLeastGain, kMostGain);
  }
  last_change_ = std::move(change);
}

// A Newton step. A load responds in two ways: at once, by its variance over the temperature; and as
// messages settle, when doubling its price is taken to empty it.
std::vector<double> step_prices(const Network& network, const Messages& messages,
                                const Tariff& tariff, const PriceStep& step, Budget& budget) {
  const PriceSums sums(tariff.prices);
  const double least_price = (kLeastPriceShare * sums.total()) + step.least_price;
  Response response(tariff.points());
  std::vector<double> changes(tariff.prices.size() + 1);
  int64_t work = int64_t{kSolvingSweeps} * tariff.points() * tariff.points() / 4;
  for (const int variable : tariff.watched->holders) {
    const Vertex& vertex = network.vertices[variable];
    const int fixed = messages.fixed(variable);
    for (const Load& load : tariff.loads(variable)) {
      const Moments usage = fixed == Messages::kFree
                                ? moments_of(load, vertex.row_of(messages.odds()))
                                : Moments{static_cast<double>(load.usages[fixed])};
      changes[load.begin] += usage.mean;
      changes[load.end] -= usage.mean;
      const double slow =
          (usage.mean + (kDormantShare * usage.most)) / (sums.of(load) + least_price);
      const double prompt = kVarianceWeight * usage.variance / (vertex.chains() * step.temperature);
      response.add(load, ((slow / step.rate) + prompt) / step.gain);
      work += (2 * kWorkPerLookup) + (fixed == Messages::kFree ? 2 * vertex.options : 0);
    }
  }
  budget.spend(work);
  response.spread();

  std::vector<double> prices = prices_removing(
      excess_after(std::move(changes), tariff.watched->rooms), response, tariff.prices);
  const double change = largest_change(tariff.prices, prices);
  const double allowed = step.rate * (sums.total() + step.least_price);
  if (change <= allowed) return prices;
  for (int point = 0; point < tariff.points(); ++point) {
    prices[point] =
        tariff.prices[point] + ((prices[point] - tariff.prices[point]) * allowed / change);
  }
  return prices;
}

}  // namespace shardplan::solver
