#include "planner/placement/graphs/refining.h"

#include <algorithm>
#include <queue>

#include "planner/placement/graphs/split.h"

namespace shardplan::graphs {
namespace {

constexpr int kMostRounds = 8;

// A search ends once it is so far from the best partition that it has passed.
struct Patience {
  size_t moves = 0;
  int64_t loss = 0;
};
constexpr Patience kWidePatience = {.moves = 150, .loss = INT64_MAX};
constexpr Patience kLocalPatience = {.moves = 25, .loss = 6};
constexpr size_t kMovesAlwaysTried = 3;
constexpr size_t kSeedsPerLocalSearch = 4;
// Keeps the time in proportion to the graph, where nearly every node is on the boundary.
constexpr int64_t kMostWorkPerPin = 100;
constexpr int64_t kWorkAlwaysAllowed = 4'000'000;

// Moves out of overloaded parts the nodes that lose least for their weight.
void relieve(const Hypergraph& graph, Split& split, Effort& effort) {
  if (split.score().overload == 0) return;
  std::priority_queue<std::pair<double, int>> queue;
  const auto is_burden = [&](int node) {
    return graph.node_weights[node] > 0 && split.is_overloaded(split.owners()[node]);
  };
  const auto merit = [&](int node, Move move) {
    return static_cast<double>(move.gain) / graph.node_weights[node];
  };
  const auto offer = [&](int node) {
    effort.check_stop();
    if (!is_burden(node)) return;
    const Move move = split.best_move(node, /*anywhere=*/true);
    if (move.to >= 0) queue.emplace(merit(node, move), node);
  };
  for (int node = 0; node < graph.node_count(); ++node) offer(node);
  std::vector<int> risen;
  while (!queue.empty() && split.score().overload > 0) {
    const auto [promised, node] = queue.top();
    queue.pop();
    if (!is_burden(node)) continue;
    const Move move = split.best_move(node, /*anywhere=*/true);
    if (move.to < 0) continue;
    if (merit(node, move) < promised) {
      queue.emplace(merit(node, move), node);
      continue;
    }
    risen.clear();
    split.move(node, move.to, [&](int other, int /*amount*/) { risen.push_back(other); });
    if (std::ssize(queue) < int64_t{4} * graph.node_count()) std::ranges::for_each(risen, offer);
  }
}

// Makes the best moves even where they lose, and goes back to the best partition that it passed.
// The queue holds upper bounds on gains, which are checked as they come out.
class Climber {
 public:
  Climber(const Hypergraph& graph, Split& split, Effort& effort)
      : graph_(graph),
        split_(split),
        effort_(effort),
        most_work_(effort.work() + kWorkAlwaysAllowed + (kMostWorkPerPin * graph.pin_count())),
        marks_(graph.node_count()) {}

  // One search from the whole boundary, or small ones from all over it. Returns what it gained.
  int64_t round(bool is_local) {
    const int64_t before = split_.score().volume;
    const int first_search = search_ + 1;
    const std::vector<int> seeds = boundary();
    if (!is_local) {
      climb(seeds, kWidePatience);
      return before - split_.score().volume;
    }
    std::vector<int> some;
    for (const int seed : seeds) {
      if (marks_[seed].moved_in < first_search) some.push_back(seed);
      if (some.size() < kSeedsPerLocalSearch && seed != seeds.back()) continue;
      climb(some, kLocalPatience);
      some.clear();
    }
    return before - split_.score().volume;
  }

  bool is_spent() const { return effort_.work() > most_work_; }

 private:
  struct Mark {
    int moved_in = 0;   // a search
    int queued_in = 0;  // likewise
    int bound = 0;
    int risen_in = 0;  // a move
    uint32_t ticket = 0;
  };
  // Among equal gains the latest comes first, which keeps a search in one place.
  struct Entry {
    int64_t key = 0;
    int node = 0;
    bool operator<(const Entry& other) const { return key < other.key; }
  };

  std::vector<int> boundary() {
    std::vector<bool> is_listed(graph_.node_count());
    std::vector<int> nodes;
    for (int net = 0; net < graph_.net_count(); ++net) {
      if (!split_.is_cut(net)) continue;
      for (const int pin : graph_.pins[net]) {
        if (!is_listed[pin]) nodes.push_back(pin);
        is_listed[pin] = true;
      }
      effort_.spend(graph_.pins.length(net));
    }
    effort_.spend(graph_.net_count());
    effort_.shuffle(nodes);
    return nodes;
  }

  void enqueue(int node, int bound) {
    Mark& mark = marks_[node];
    mark.queued_in = search_;
    mark.bound = bound;
    mark.ticket = ++tickets_;
    queue_.push_back({(int64_t{bound} << 32) + mark.ticket, node});
    std::ranges::push_heap(queue_, std::less());
    effort_.spend(12);
  }

  void offer(int node) {
    const Move move = split_.best_move(node);
    if (move.to >= 0) enqueue(node, move.gain);
  }

  void make(int node, int to) {
    marks_[node].moved_in = search_;
    trail_.emplace_back(node, split_.owners()[node]);
    risen_.clear();
    ++moves_;
    split_.move(node, to, [&](int other, int amount) {
      Mark& mark = marks_[other];
      if (mark.moved_in == search_) return;
      mark.bound += amount;
      if (std::exchange(mark.risen_in, moves_) != moves_) risen_.push_back(other);
    });
    for (const int other : risen_) {
      if (marks_[other].queued_in == search_) {
        enqueue(other, marks_[other].bound);
      } else {
        offer(other);
      }
    }
  }

  void climb(const std::vector<int>& seeds, Patience patience) {
    if (is_spent()) return;
    ++search_;
    queue_.clear();
    for (const int seed : seeds) offer(seed);
    Score best = split_.score();
    while (!queue_.empty() && trail_.size() < patience.moves && !is_spent()) {
      effort_.check_stop();
      std::ranges::pop_heap(queue_, std::less());
      const Entry entry = queue_.back();
      queue_.pop_back();
      Mark& mark = marks_[entry.node];
      if (mark.ticket != static_cast<uint32_t>(entry.key)) continue;
      mark.queued_in = 0;
      const Move move = split_.best_move(entry.node);
      if (move.to < 0) continue;
      if (move.gain < mark.bound) {
        enqueue(entry.node, move.gain);
        continue;
      }
      const int64_t loss = split_.score().volume - move.gain - best.volume;
      if (trail_.size() >= kMovesAlwaysTried && loss > patience.loss) break;
      make(entry.node, move.to);
      if (split_.score() <= best) {
        best = split_.score();
        trail_.clear();
      }
    }
    for (; !trail_.empty(); trail_.pop_back()) {
      split_.move(trail_.back().first, trail_.back().second);
    }
  }

  const Hypergraph& graph_;
  Split& split_;
  Effort& effort_;
  int64_t most_work_;
  std::vector<Mark> marks_;
  std::vector<Entry> queue_;
  std::vector<std::pair<int, int>> trail_;  // the moves since the best: each node, and whence
  std::vector<int> risen_;
  int search_ = 0;
  int moves_ = 0;
  uint32_t tickets_ = 0;
};

}  // namespace

Candidate refined(const Hypergraph& graph, Balance balance, Owners owners, Effort& effort) {
  Split split(graph, balance, std::move(owners), effort);
  relieve(graph, split, effort);
  Climber climber(graph, split, effort);
  for (const bool is_local : {false, true}) {
    for (int round = 0; round < kMostRounds && !climber.is_spent(); ++round) {
      if (climber.round(is_local) <= split.score().volume / 1000) break;
    }
  }
  return {split.owners(), split.score()};
}

}  // namespace shardplan::graphs
