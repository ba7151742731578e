#include "planner/solver/wide/messages.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace shardplan::solver {
namespace {

Side opposite(Side side) { return side == kEarlier ? kLater : kEarlier; }

}  // namespace

Messages::Messages(const Network& network, std::vector<float> from_later)
    : network_(&network),
      costs_(network.costs),
      inboxes_{std::vector<float>(network.inbox_sizes[kEarlier]), std::move(from_later)},
      beliefs_(costs_.size()),
      odds_(costs_.size()),
      scratch_(network.widest),
      fixed_(network.vertices.size(), kFree),
      free_(network.vertices.size()) {
  inboxes_[kLater].resize(network.inbox_sizes[kLater]);
  last_from_later_ = inboxes_[kLater];
  std::iota(free_.begin(), free_.end(), 0);
  listeners_.reserve(network.vertices.size());
  for (const Vertex& vertex : network.vertices) listeners_.push_back(vertex.neighbours);
}

double Messages::exchange(double temperature, double momentum, Budget& budget) {
  std::erase_if(free_, [&](int variable) { return fixed_[variable] != kFree; });
  for (const int variable : free_) {
    const Vertex& vertex = network_->vertices[variable];
    const int first = vertex.inbox[kLater];
    const int size = vertex.neighbours[kLater] * vertex.width();
    kernels::extrapolate(std::span(inboxes_[kLater]).subspan(first, size),
                         static_cast<float>(momentum), last_from_later_.data() + first);
  }
  pass(kLater, static_cast<float>(temperature), budget);
  const double bound = pass(kEarlier, static_cast<float>(temperature), budget);
  if (temperature > 0) weigh(static_cast<float>(temperature));
  return bound;
}

double Messages::pass(Side toward, float temperature, Budget& budget) {
  const Side behind = opposite(toward);
  const kernels::Pass shared{network_->tables.data(), inboxes_[behind].data(), fixed_.data(),
                             scratch_.data(), temperature};
  double bound = 0;
  for (int step = 0; step < count(free_); ++step) {
    const int variable = free_[toward == kLater ? step : count(free_) - 1 - step];
    const Vertex& vertex = network_->vertices[variable];
    const int chains = std::max({1, listeners_[variable][kEarlier], listeners_[variable][kLater]});
    bound +=
        kernels::take_turn(shared, {.options = vertex.options,
                                    .costs = &costs_[vertex.first],
                                    .from_behind = inboxes_[behind].data() + vertex.inbox[behind],
                                    .behind = vertex.neighbours[behind],
                                    .from_ahead = inboxes_[toward].data() + vertex.inbox[toward],
                                    .ahead = network_->wires_to(variable, toward),
                                    .share = 1 / static_cast<float>(chains),
                                    .belief = &beliefs_[vertex.first]});
    budget.spend(vertex.work);
  }
  return bound;
}

void Messages::weigh(float temperature) {
  for (const int variable : free_) {
    const Vertex& vertex = network_->vertices[variable];
    kernels::weigh(std::span(beliefs_).subspan(vertex.first, vertex.width()), temperature,
                   &odds_[vertex.first]);
    const std::span<float> odds = vertex.row_of(odds_);
    const float scale = 1 / std::accumulate(odds.begin(), odds.end(), 0.0F);
    for (float& weight : odds) weight *= scale;
  }
}

void Messages::fix(int variable, int option) {
  fixed_[variable] = option;
  for (const Side side : {kEarlier, kLater}) {
    for (const kernels::Wire& wire : network_->wires_to(variable, side)) {
      --listeners_[wire.neighbour][opposite(side)];
      if (fixed_[wire.neighbour] != kFree) continue;
      const float* row = &network_->tables[wire.table + (option * wire.width)];
      std::copy_n(row, wire.width, &inboxes_[opposite(side)][wire.outbox]);
      if (side == kEarlier) std::copy_n(row, wire.width, &last_from_later_[wire.outbox]);
    }
  }
  const std::span<float> odds = network_->vertices[variable].row_of(odds_);
  std::ranges::fill(odds, 0);
  odds[option] = 1;
}

Choices Messages::decode(Budget& budget) const {
  Choices choices = fixed_;
  std::vector<float> sums = costs_;
  for (int variable = 0; variable < network_->variables(); ++variable) {
    const Vertex& vertex = network_->vertices[variable];
    if (choices[variable] == kFree) {
      const std::span<float> own = vertex.row_of(sums);
      for (int later = 0; later < vertex.neighbours[kLater]; ++later) {
        const float* message = &inboxes_[kLater][vertex.inbox[kLater] + (later * vertex.width())];
        std::ranges::transform(own, std::span(message, own.size()), own.begin(), std::plus());
      }
      choices[variable] = static_cast<int>(std::ranges::min_element(own) - own.begin());
    }
    for (const kernels::Wire& wire : network_->wires_to(variable, kLater)) {
      const std::span<float> theirs = network_->vertices[wire.neighbour].row_of(sums);
      const float* row = &network_->tables[wire.table + (choices[variable] * wire.width)];
      std::ranges::transform(theirs, std::span(row, theirs.size()), theirs.begin(), std::plus());
    }
  }
  budget.spend(network_->inbox_sizes[kEarlier] + network_->inbox_sizes[kLater] + count(sums));
  return choices;
}

}  // namespace shardplan::solver
