#include "planner/solver/wide/certificate.h"

#include <algorithm>
#include <cmath>

#include "planner/solver/prices.h"

namespace shardplan::solver {
namespace {

// In scalar integers, a pass takes as long as so many in floats.
constexpr int kPassesPerProof = 5;

// `value` times 2^bits, rounded down into [0, most].
int64_t whole(double value, int bits, int64_t most) {
  const double scaled = std::ldexp(value, bits);
  if (std::isnan(scaled) || scaled <= 0) return 0;
  return scaled < static_cast<double>(most) ? std::min(static_cast<int64_t>(scaled), most) : most;
}

Prices whole_prices(const Tariff& tariff, int cost_bits) {
  const int bits = cost_bits + usage_bits(tariff.watched->rooms);
  std::vector<int64_t> by_point;
  by_point.reserve(tariff.prices.size());
  for (const double price : tariff.prices)
    by_point.push_back(whole(price, bits, kHighestPrice / tariff.points()));
  return {tariff.watched->rooms, by_point, cost_bits};
}

// Takes the least entry off all, and returns it.
int64_t take_off_least(std::span<int64_t> entries) {
  const int64_t least = std::ranges::min(entries);
  for (int64_t& entry : entries) entry = std::min(entry - least, kInfinite);
  return least;
}

// One forward pass. It moves cost between tables without changing any assignment's priced total,
// and takes off what every assignment must pay. What remains is nowhere negative: all rounding and
// saturation is downward, and leaves the difference behind.
class Certifier {
 public:
  Certifier(const Network& network, const Tariff& tariff, std::span<const float> from_later)
      : network_(network),
        tariff_(tariff),
        from_later_(from_later),
        cost_bits_(cost_bits_for(network.ceiling)),
        prices_(whole_prices(tariff, cost_bits_)),
        beliefs_(network.costs.size()) {}

  Cost run(std::span<const uint8_t> banned, Budget& budget) && {
    Wide total = prices_.scaled(network_.model->fixed_cost);
    for (int variable = 0; variable < network_.variables(); ++variable) {
      const Vertex& vertex = network_.vertices[variable];
      const std::span<int64_t> belief = vertex.row_of(beliefs_);
      gather(variable, vertex.row_of(banned));
      total += take_off_least(belief);
      for (int64_t& entry : belief) entry /= vertex.chains();
      for (int later = 0; later < vertex.neighbours[kLater]; ++later)
        total += send(variable, later);
      budget.spend(kPassesPerProof * vertex.work);
    }
    const Cost bound = prices_.bound(static_cast<int64_t>(std::clamp<Wide>(total, 0, kInfinite)));
    return bound > network_.ceiling ? kForbidden : bound;
  }

 private:
  int64_t heard(const Vertex& vertex, int later, int option) const {
    return whole(from_later_[vertex.inbox[kLater] + (later * vertex.width()) + option], cost_bits_,
                 kHighestPrice);
  }

  // The belief already holds the messages from earlier neighbours.
  void gather(int variable, std::span<const uint8_t> banned) {
    const Vertex& vertex = network_.vertices[variable];
    for (int option = 0; option < vertex.options; ++option) {
      int64_t& entry = beliefs_[vertex.first + option];
      const Cost own = banned[option] != 0 ? kForbidden : network_.model->costs[variable][option];
      entry = add_priced(entry, prices_.scaled(own));
      for (const Load& load : tariff_.loads(variable))
        entry = add_priced(entry, prices_.charge(load, option));
      for (int later = 0; later < vertex.neighbours[kLater]; ++later) {
        entry = add_priced(entry, heard(vertex, later, option));
      }
    }
  }

  // Returns what it took off.
  int64_t send(int variable, int later) {
    const Vertex& vertex = network_.vertices[variable];
    const Arc& arc = network_.arcs[variable][vertex.neighbours[kEarlier] + later];
    const std::span<int64_t> theirs = network_.vertices[arc.neighbour].row_of(beliefs_);
    message_.assign(theirs.size(), kInfinite);
    for (int option = 0; option < vertex.options; ++option) {
      const int64_t shift = beliefs_[vertex.first + option] - heard(vertex, later, option);
      for (int other = 0; other < count(message_); ++other) {
        message_[other] = std::min(message_[other], shift + prices_.scaled(arc.at(option, other)));
      }
    }
    const int64_t least = take_off_least(message_);
    std::ranges::transform(theirs, message_, theirs.begin(), add_priced);
    return least;
  }

  const Network& network_;
  const Tariff& tariff_;
  std::span<const float> from_later_;
  int cost_bits_;
  Prices prices_;
  std::vector<int64_t> beliefs_;  // flat
  std::vector<int64_t> message_;
};

}  // namespace

Cost certify(const Network& network, const Tariff& tariff, std::span<const float> from_later,
             std::span<const uint8_t> banned, Budget& budget) {
  return Certifier(network, tariff, from_later).run(banned, budget);
}

}  // namespace shardplan::solver
