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

// Many layouts of one tensor, end to end. Most are never read back, so none has memory of its own.
class LayoutStore {
 public:
  explicit LayoutStore(int dims) : dims_(dims) {}

  // They are numbered from 0.
  void add(const Layout& layout) {
    for (const Cuts& cuts : layout.dims) {
      cuts_.insert(cuts_.end(), cuts.begin(), cuts.end());
      ends_.push_back(count(cuts_));
    }
    pending_.push_back(layout.pending);
  }

  void read(int index, Layout& layout) const {
    layout.dims.resize(dims_);
    for (int dim = 0; dim < dims_; ++dim) {
      const int entry = (index * dims_) + dim;
      layout.dims[dim].assign(cuts_.begin() + ends_[entry], cuts_.begin() + ends_[entry + 1]);
    }
    layout.pending = pending_[index];
  }

 private:
  int dims_;
  Cuts cuts_;
  std::vector<int> ends_ = {0};
  std::vector<AxisSet> pending_;
};

// A layout on the way, by the move that reached it.
struct Stop {
  StepKind kind = StepKind::kSlice;
  AxisSet axes;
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
        remaining_(shape, element_bytes, from, to, price),
        layouts_(count(shape)) {
    const int64_t elements = largest_shard_elements(shape, from);
    keep({.elements = elements,
          .peak_elements = std::max(elements, largest_shard_elements(shape, to))},
         from);
  }

  Route run() {
    const std::optional<int> best = shortest_path();
    return route_to(best ? *best : greedy_path());
  }

 private:
  int keep(const Stop& stop, const Layout& layout) {
    stops_.push_back(stop);
    layouts_.add(layout);
    return count(stops_) - 1;
  }

  Stop after(int index, const Move& move) {
    const Stop& before = stops_[index];
    const int64_t elements = largest_shard_elements(shape_, move.to);
    const int64_t bytes = std::max(before.elements, elements) * element_bytes_;
    const double cost = is_collective(move.kind) ? price_(move.kind, move.axes, bytes) : 0;
    return {.kind = move.kind,
            .axes = move.axes,
            .previous = index,
            .steps = before.steps + 1,
            .elements = elements,
            .peak_elements = std::max(before.peak_elements, elements),
            .cost = before.cost + cost,
            .remaining = remaining_(move.to)};
  }

  // A* search. Nothing is kept that is no better than the best arrival so far.
  std::optional<int> shortest_path() {
    using Entry = std::pair<decltype(merit(stops_[0])), int>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open;
    std::optional<int> arrival;
    int index = 0;
    const MoveVisitor consider = [&](const Move& move) {
      const Stop next = after(index, move);
      if (arrival && merit(next) >= merit(stops_[*arrival])) return;
      if (move.to == target_) arrival = count(stops_);
      open.emplace(merit(next), keep(next, move.to));
    };
    Layout here;
    Move scratch;
    for (open.emplace(merit(stops_[0]), 0); count(stops_) < kMostStops;) {
      index = open.top().second;
      open.pop();
      layouts_.read(index, here);
      if (here == target_) return index;
      if (settle(here, stops_[index].cost))
        visit_moves_toward(here, target_, shape_, scratch, consider);
    }
    return arrival;
  }

  // False if a way to the same layout came first, so with no higher peak, and costs no more. A
  // cheaper way with a higher peak is kept, because the rest of the route may need that peak
  // anyway.
  bool settle(const Layout& layout, double cost) {
    const auto [known, is_new] = settled_.try_emplace(layout, cost);
    if (!is_new && known->second <= cost) return false;
    known->second = cost;
    return true;
  }

  int greedy_path() {
    int index = 0;
    Layout here;
    for (layouts_.read(0, here); here != target_;) {
      std::vector<Move> moves = moves_toward(here, target_, shape_);
      std::erase_if(moves, std::mem_fn(&Move::detour));
      const Move best =
          std::ranges::min(moves, {}, [&](const Move& move) { return merit(after(index, move)); });
      index = keep(after(index, best), best.to);
      here = best.to;
    }
    return index;
  }

  Route route_to(int index) const {
    Route route = {.cost = stops_[index].cost, .peak_elements = stops_[index].peak_elements};
    for (; index != 0; index = stops_[index].previous) {
      const Stop& stop = stops_[index];
      const int64_t elements = std::max(stops_[stop.previous].elements, stop.elements);
      Step& step = route.steps.emplace_back(
          Step{.kind = stop.kind, .axes = stop.axes, .bytes = elements * element_bytes_});
      layouts_.read(stop.previous, step.from);
      layouts_.read(index, step.to);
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
  LayoutStore layouts_;                                     // of the stops
  std::unordered_map<Layout, double, LayoutHash> settled_;  // with the least cost so far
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
