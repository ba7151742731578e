// The volume is the sum over the ranges of the nets that each touches, less the number of nets. So
// a dynamic programme adds one range at a time.
#include "planner/placement/graphs/ranges.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/errors.h"

namespace shardplan::graphs {
namespace {

constexpr int64_t kUnreachable = int64_t{1} << 60;

// The weight before each position. A position lies between nodes, from 0 to their count.
using Sums = std::vector<int64_t>;

Sums sums_of(std::span<const int> weights) {
  Sums sums(weights.size() + 1);
  std::inclusive_scan(weights.begin(), weights.end(), sums.begin() + 1, std::plus(), int64_t{0});
  return sums;
}

int first_from(const Sums& sums, int64_t weight) {
  return static_cast<int>(std::ranges::lower_bound(sums, weight) - sums.begin());
}

int last_up_to(const Sums& sums, int64_t weight) { return first_from(sums, weight + 1) - 1; }

// The boundaries when each range takes all that fits.
std::vector<int> greedy_bounds(const Sums& sums, int parts, int64_t capacity) {
  std::vector<int> bounds(parts + 1);
  for (int part = 0; part < parts; ++part) {
    bounds[part + 1] = last_up_to(sums, sums[bounds[part]] + capacity);
  }
  return bounds;
}

// Values at places, under additions to every place from some one on.
class RisingMinimum {
 public:
  struct Node {
    int64_t least = kUnreachable;
    int added = 0;
    int place = 0;
  };

  explicit RisingMinimum(size_t places) : leaves_(std::bit_ceil(places)), nodes_(2 * leaves_) {}

  const Node& minimum() const { return nodes_[1]; }

  // No addition may yet have begun at this place or past it.
  void open(int place, int64_t value) {
    nodes_[leaves_ + place] = {value - nodes_[1].added, 0, place};
    repair(place);
  }
  void shut(int place) {
    nodes_[leaves_ + place].least = kUnreachable;
    repair(place);
  }
  void add_from(int place, int amount) {
    nodes_[leaves_ + place].least += amount;
    nodes_[leaves_ + place].added += amount;
    repair(place);
  }

 private:
  void repair(int place) {
    for (size_t node = (leaves_ + place) / 2; node > 0; node /= 2) {
      const Node& left = nodes_[2 * node];
      const Node& right = nodes_[(2 * node) + 1];
      const int64_t of_right = left.added + right.least;
      nodes_[node] = {std::min(left.least, of_right), left.added + right.added,
                      left.least < of_right ? left.place : right.place};
    }
  }

  size_t leaves_;
  std::vector<Node> nodes_;
};

// The positions at which one boundary may lie.
struct Layer {
  int first = 0;
  int last = 0;
  std::vector<int64_t> costs;  // of the best ranges up to each
  std::vector<int> begins;     // of the last of those ranges
};

std::vector<Layer> layers_for(const Hypergraph& graph, const Sums& sums, Balance balance) {
  const int count = graph.node_count();
  const int64_t capacity = balance.capacity;
  std::vector<int> furthest = greedy_bounds(sums, balance.parts, capacity);
  // With more ranges than this, two neighbours would fit in one, which never costs more.
  const auto needed = static_cast<int>(std::ranges::find(furthest, count) - furthest.begin());
  const int parts = std::min(balance.parts, 2 * needed);
  const std::vector<int> even =
      greedy_bounds(sums, parts, least_range_capacity(graph.node_weights, parts));
  const auto reach =
      static_cast<int>(std::min<int64_t>(count, 1024 + (int64_t{32} * count / parts)));
  std::vector<Layer> layers(parts + 1);
  layers.front().costs = {0};
  int earliest = count;
  for (int bound = parts; bound > 0; --bound) {
    const int middle = even[bound];
    layers[bound].first =
        std::max({earliest, first_from(sums, sums[middle] - (2 * capacity)), middle - reach});
    layers[bound].last = std::min(
        {furthest[bound], last_up_to(sums, sums[middle] + (2 * capacity)), middle + reach});
    earliest = first_from(sums, sums[earliest] - capacity);
  }
  return layers;
}

// For each entry of `graph.nets`: the position just past that net's previous pin, or 0.
std::vector<int> previous_pins(const Hypergraph& graph) {
  std::vector<int> previous(graph.nets.items.size());
  std::vector<int> past(graph.net_count());
  for (int node = 0; node < graph.node_count(); ++node) {
    for (int entry = graph.nets.starts[node]; entry < graph.nets.starts[node + 1]; ++entry) {
      previous[entry] = std::exchange(past[graph.nets.items[entry]], node + 1);
    }
  }
  return previous;
}

struct RangeSweep {
  const Hypergraph& graph;
  const Sums& sums;
  int64_t capacity;
  std::vector<int> previous = previous_pins(graph);

  // A node's net is new to the ranges that begin past that net's previous pin.
  void take(int node, const Layer& before, RisingMinimum& begins) const {
    int new_to_all = 0;
    for (int entry = graph.nets.starts[node]; entry < graph.nets.starts[node + 1]; ++entry) {
      const int weight = graph.net_weights[graph.nets.items[entry]];
      if (previous[entry] <= before.first) {
        new_to_all += weight;
      } else if (previous[entry] <= before.last) {
        begins.add_from(previous[entry] - before.first, weight);
      }
    }
    begins.add_from(0, new_to_all);
  }

  void fill(const Layer& before, Layer& layer, const std::stop_token& stop) const {
    layer.costs.assign(layer.last - layer.first + 1, kUnreachable);
    layer.begins.resize(layer.costs.size());
    RisingMinimum begins(before.costs.size());
    int oldest = before.first;
    for (int end = before.first; end <= layer.last; ++end) {
      throw_if_stopped(stop);
      if (end > before.first) take(end - 1, before, begins);
      if (end <= before.last) begins.open(end - before.first, before.costs[end - before.first]);
      for (; oldest <= before.last && sums[end] - sums[oldest] > capacity; ++oldest) {
        begins.shut(oldest - before.first);
      }
      if (end < layer.first) continue;
      layer.costs[end - layer.first] = begins.minimum().least;
      layer.begins[end - layer.first] = before.first + begins.minimum().place;
    }
  }
};

}  // namespace

int least_range_capacity(std::span<const int> weights, int parts) {
  const Sums sums = sums_of(weights);
  int64_t least = 0;
  for (int64_t enough = sums.back(); least < enough;) {
    const int64_t middle = std::midpoint(least, enough);
    if (greedy_bounds(sums, parts, middle).back() == std::ssize(weights)) {
      enough = middle;
    } else {
      least = middle + 1;
    }
  }
  return static_cast<int>(least);
}

Owners best_ranges(const Hypergraph& graph, Balance balance, const std::stop_token& stop) {
  const Sums sums = sums_of(graph.node_weights);
  std::vector<Layer> layers = layers_for(graph, sums, balance);
  const RangeSweep sweep{graph, sums, balance.capacity};
  for (size_t bound = 1; bound < layers.size(); ++bound) {
    sweep.fill(layers[bound - 1], layers[bound], stop);
  }
  Owners owners(graph.node_count());
  int end = graph.node_count();
  for (auto bound = static_cast<int>(layers.size()) - 1; bound > 0; --bound) {
    const int begin = layers[bound].begins[end - layers[bound].first];
    std::fill(owners.begin() + begin, owners.begin() + end, bound - 1);
    end = begin;
  }
  return owners;
}

}  // namespace shardplan::graphs
