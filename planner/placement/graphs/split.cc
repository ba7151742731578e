#include "planner/placement/graphs/split.h"

namespace shardplan::graphs {

Split::Split(const Hypergraph& graph, Balance balance, Owners owners, Effort& effort)
    : graph_(graph),
      balance_(balance),
      owners_(std::move(owners)),
      effort_(effort),
      loads_(balance.parts),
      spans_(graph.net_count()),
      alone_(graph.node_count()),
      row_(balance.parts) {
  constexpr int64_t kSmallTable = int64_t{1} << 24;
  const int64_t entries = int64_t{graph.node_count()} * balance.parts;
  if (entries <= std::max(kSmallTable, 8 * graph.pin_count())) reach_.resize(entries);
  for (int node = 0; node < graph.node_count(); ++node) {
    add_load(owners_[node], graph.node_weights[node]);
  }
  int slots = 0;
  for (int net = 0; net < graph.net_count(); ++net) {
    spans_[net].first = slots;
    slots += std::min(graph.pins.length(net), balance.parts);
  }
  slots_.resize(slots);
  for (int net = 0; net < graph.net_count(); ++net) {
    effort.check_stop();
    const int weight = graph.net_weights[net];
    for (const int pin : graph.pins[net]) join(net, owners_[pin], pin);
    score_.volume -= weight;
    for (const Slot& slot : slots_of(net)) {
      if (slot.pins == 1) alone_[slot.mixed] += weight;
      add_reach(net, slot.part, weight);
    }
  }
  effort.spend((2 * graph.pin_count()) + (std::ssize(reach_) / 4));
}

void Split::add_load(int part, int weight) {
  score_.overload -= std::max(0, loads_[part] - balance_.capacity);
  loads_[part] += weight;
  score_.overload += std::max(0, loads_[part] - balance_.capacity);
}

void Split::add_reach(int net, int part, int weight) {
  score_.volume += weight;
  if (reach_.empty()) return;
  for (const int pin : graph_.pins[net]) reach_[(pin * row_.size()) + part] += weight;
  effort_.spend(graph_.pins.length(net));
}

std::span<const int> Split::reach_of(int node) {
  if (!reach_.empty()) return {reach_.data() + (node * row_.size()), row_.size()};
  std::ranges::fill(row_, 0);
  for (const int net : graph_.nets[node]) {
    for (const Slot& slot : slots_of(net)) row_[slot.part] += graph_.net_weights[net];
    effort_.spend(2 + spans_[net].parts);
  }
  return row_;
}

Move Split::best_move(int node, bool anywhere) {
  const std::span<const int> reach = reach_of(node);
  const int own = owners_[node];
  const int most_load = balance_.capacity - graph_.node_weights[node];
  int best = -1;
  int best_reach = anywhere ? 0 : 1;
  for (int part = 0; part < balance_.parts; ++part) {
    if (reach[part] < best_reach || part == own || loads_[part] > most_load) continue;
    if (best >= 0 && reach[part] == best_reach && loads_[part] >= loads_[best]) continue;
    best = part;
    best_reach = reach[part];
  }
  effort_.spend(8 + (balance_.parts / 2));
  return {best, alone_[node] - reach[own] + best_reach};
}

}  // namespace shardplan::graphs
