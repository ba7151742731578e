#include "device_matrix/reshard.h"

#include <algorithm>
#include <optional>
#include <queue>
#include <tuple>

#include "base/hash.h"
#include "device_matrix/reshard_bound.h"
#include "device_matrix/reshard_moves.h"
#include "device_matrix/shards.h"

namespace shardplan {
namespace {

// Four axes have under a thousand layouts. Past this many the search turns greedy.
constexpr int kMostStops = 20'000;

// A layout on the way, with the move that reached it.
struct Stop {
  Move move;
  int previous = -1;
  int steps = 0;
  int64_t elements = 0;
  int64_t peak_elements = 0;
  double cost = 0;
  double remaining = 0;  // what the rest of the way must cost
};

// The order in which routes are preferred.
auto merit(const Stop& stop) {
  return std::tuple(stop.peak_elements, stop.cost + stop.remaining, stop.steps);
}

class RouteSearch {
 public:
  RouteSearch(const Shape& shape, int element_bytes, const Layout& from, const Layout& to,
              const CollectivePrice& price)
      : shape_(shape),
        element_bytes_(element_bytes),
        target_(to),
        price_(price),
        remaining_(shape, element_bytes, from, to, price) {
    const int64_t elements = largest_shard_elements(shape, from);
    stops_.push_back({.move = {.to = from},
                      .elements = elements,
                      .peak_elements = std::max(elements, largest_shard_elements(shape, to))});
  }

  Route run() {
    const std::optional<int> best = shortest_path();
    return route_to(best ? *best : greedy_path());
  }

 private:
  Stop after(int index, Move move) {
    const Stop& before = stops_[index];
    const int64_t elements = largest_shard_elements(shape_, move.to);
    const int64_t bytes = std::max(before.elements, elements) * element_bytes_;
    const double cost = is_collective(move.kind) ? price_(move.kind, move.axes, bytes) : 0;
    const double remaining = remaining_(move.to);
    return {.move = std::move(move),
            .previous = index,
            .steps = before.steps + 1,
            .elements = elements,
            .peak_elements = std::max(before.peak_elements, elements),
            .cost = before.cost + cost,
            .remaining = remaining};
  }

  // A* search. Nothing is kept that is no better than the best arrival so far.
  std::optional<int> shortest_path() {
    using Entry = std::pair<decltype(merit(stops_[0])), int>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open;
    std::optional<int> arrival;
    open.emplace(merit(stops_[0]), 0);
    while (count(stops_) < kMostStops) {
      const int index = open.top().second;
      open.pop();
      if (stops_[index].move.to == target_) return index;
      if (!settle(index)) continue;
      for (Move& move : moves_toward(stops_[index].move.to, target_, shape_)) {
        Stop next = after(index, std::move(move));
        if (arrival && merit(next) >= merit(stops_[*arrival])) continue;
        if (next.move.to == target_) arrival = count(stops_);
        open.emplace(merit(next), count(stops_));
        stops_.push_back(std::move(next));
      }
    }
    return arrival;
  }

  // False if a way to the same layout came first, so with no higher peak, and costs no more. A
  // cheaper way with a higher peak is kept, because the rest of the route may need that peak
  // anyway.
  bool settle(int index) {
    const Layout& layout = stops_[index].move.to;
    const size_t hash = LayoutHash()(layout);
    const auto [first, last] = settled_.equal_range(hash);
    const auto as_good = [&](const auto& entry) {
      const Stop& earlier = stops_[entry.second];
      return earlier.cost <= stops_[index].cost && earlier.move.to == layout;
    };
    if (std::any_of(first, last, as_good)) return false;
    settled_.emplace(hash, index);
    return true;
  }

  int greedy_path() {
    int index = 0;
    while (stops_[index].move.to != target_) {
      std::vector<Stop> options;
      for (Move& move : moves_toward(stops_[index].move.to, target_, shape_)) {
        if (!move.detour) options.push_back(after(index, std::move(move)));
      }
      index = count(stops_);
      stops_.push_back(std::move(*std::ranges::min_element(options, {}, merit)));
    }
    return index;
  }

  Route route_to(int index) const {
    Route route = {.cost = stops_[index].cost, .peak_elements = stops_[index].peak_elements};
    for (; index != 0; index = stops_[index].previous) {
      const Stop& stop = stops_[index];
      const Stop& before = stops_[stop.previous];
      route.steps.push_back({stop.move.kind, stop.move.axes, before.move.to, stop.move.to,
                             std::max(before.elements, stop.elements) * element_bytes_});
    }
    std::ranges::reverse(route.steps);
    return route;
  }

  const Shape& shape_;
  int element_bytes_;
  const Layout& target_;
  const CollectivePrice& price_;
  RemainingCost remaining_;
  std::vector<Stop> stops_;
  std::unordered_multimap<size_t, int> settled_;
};

}  // namespace

double sent_share(StepKind kind, int64_t devices) {
  const double ring = static_cast<double>(devices - 1) / static_cast<double>(devices);
  switch (kind) {
    case StepKind::kAllGather:
    case StepKind::kReduceScatter:
    case StepKind::kAllToAll:
      return ring;
    case StepKind::kAllReduce:
      return 2 * ring;
    case StepKind::kPermute:
      return 1;
    case StepKind::kSlice:
    case StepKind::kMask:
      break;
  }
  return 0;
}

CollectivePrice price_by_volume(const DeviceMatrix& matrix) {
  return [matrix](StepKind kind, AxisSet axes, int64_t bytes) {
    // A call costs as much as sending this, about a microsecond on a fast link.
    constexpr double kCallBytes = 1 << 16;
    return kCallBytes + (sent_share(kind, group_size(matrix, axes)) * static_cast<double>(bytes));
  };
}

Route plan_reshard(const Shape& shape, int element_bytes, const Layout& from, const Layout& to,
                   const CollectivePrice& price) {
  return RouteSearch(shape, element_bytes, from, to, price).run();
}

const Route& Resharder::route(const Shape& shape, int element_bytes, const Layout& from,
                              const Layout& to) {
  if (from == to) return stay_;
  uint64_t hash = mix(mix(LayoutHash()(from), element_bytes), LayoutHash()(to));
  for (const int64_t length : shape) hash = mix(hash, length);
  for (auto [entry, last] = known_.equal_range(hash); entry != last; ++entry) {
    const Known& known = entry->second;
    if (known.shape == shape && known.element_bytes == element_bytes &&
        known.route.steps.front().from == from && known.route.steps.back().to == to) {
      return known.route;
    }
  }
  Known known = {shape, element_bytes, plan_reshard(shape, element_bytes, from, to, price_)};
  return known_.emplace(hash, std::move(known))->second.route;
}

}  // namespace shardplan
