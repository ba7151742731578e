// A partition that is being changed, and what each move would gain.
#pragma once

#include <algorithm>
#include <span>

#include "planner/placement/graphs/effort.h"
#include "planner/placement/graphs/hypergraph.h"

namespace shardplan::graphs {

struct Move {
  int to = -1;  // no part
  int gain = 0;
};

class Split {
 public:
  Split(const Hypergraph& graph, Balance balance, Owners owners, Effort& effort);

  const Owners& owners() const { return owners_; }
  Score score() const { return score_; }
  bool is_overloaded(int part) const { return loads_[part] > balance_.capacity; }
  bool is_cut(int net) const { return spans_[net].parts > 1; }

  // The best among the parts that have room and share a net with the node; with `anywhere`, among
  // all that have room.
  Move best_move(int node, bool anywhere = false);

  // Calls `rose(other, amount)` wherever a gain of another node may have risen.
  template <typename Rose>
  void move(int node, int to, const Rose& rose) {
    const int from = std::exchange(owners_[node], to);
    add_load(from, -graph_.node_weights[node]);
    add_load(to, graph_.node_weights[node]);
    alone_[node] = 0;
    for (const int net : graph_.nets[node]) {
      const int weight = graph_.net_weights[net];
      const Slot left = leave(net, from, node);
      if (left.pins == 0) add_reach(net, from, -weight);
      if (left.pins == 1) {
        alone_[left.mixed] += weight;
        rose(left.mixed, weight);
      }
      const Slot joined = join(net, to, node);
      if (joined.pins == 2) alone_[joined.mixed ^ node] -= weight;
      if (joined.pins != 1) continue;
      alone_[node] += weight;
      add_reach(net, to, weight);
      if (graph_.pins.length(net) > kMostPinsTold) continue;
      for (const int pin : graph_.pins[net]) rose(pin, weight);
    }
    effort_.spend(int64_t{8} * graph_.nets.length(node));
  }

  void move(int node, int to) {
    move(node, to, [](int /*other*/, int /*amount*/) {});
  }

 private:
  static constexpr int kMostPinsTold = 1000;

  // A net's pins in one part. Where there is one, `mixed` is that one.
  struct Slot {
    int part = 0;
    int pins = 0;
    int mixed = 0;  // their exclusive or
  };
  struct Span {
    int first = 0;  // of slots_
    int parts = 0;
  };

  std::span<Slot> slots_of(int net) {
    return {slots_.data() + spans_[net].first, static_cast<size_t>(spans_[net].parts)};
  }

  Slot leave(int net, int part, int node) {
    const std::span<Slot> slots = slots_of(net);
    Slot& slot = *std::ranges::find(slots, part, &Slot::part);
    slot = {part, slot.pins - 1, slot.mixed ^ node};
    if (slot.pins > 0) return slot;
    --spans_[net].parts;
    return std::exchange(slot, slots.back());
  }

  Slot join(int net, int part, int node) {
    for (Slot& slot : slots_of(net)) {
      if (slot.part == part) return slot = {part, slot.pins + 1, slot.mixed ^ node};
    }
    return slots_[spans_[net].first + spans_[net].parts++] = {part, 1, node};
  }

  void add_load(int part, int weight);
  void add_reach(int net, int part, int weight);
  std::span<const int> reach_of(int node);

  const Hypergraph& graph_;
  Balance balance_;
  Owners owners_;
  Effort& effort_;
  Score score_;
  std::vector<int> loads_;
  std::vector<Span> spans_;
  std::vector<Slot> slots_;
  std::vector<int> alone_;  // by node: the weight of the nets that only it ties to its part
  // By node and part: the weight of the node's nets that touch the part. It is kept while that
  // takes memory in proportion to the graph's, and is otherwise summed on demand in `row_`.
  std::vector<int> reach_;
  std::vector<int> row_;
};

}  // namespace shardplan::graphs
