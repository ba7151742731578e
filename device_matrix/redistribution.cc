#include "device_matrix/redistribution.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/errors.h"
#include "base/text.h"
#include "device_matrix/refinement.h"
#include "device_matrix/shards.h"

namespace shardplan {
namespace {

// Axes are divided into primes only while that leaves few enough for a quick search.
constexpr int kMostPrimeAxes = 6;

AxisSet used_axes(const Layout& layout) { return split_axes(layout) | layout.pending; }

int64_t shard_elements(const ShardedTensor& tensor) {
  return largest_shard_elements(tensor.shape, tensor.layout);
}

int64_t collective_count(const Redistribution& route) {
  return std::ranges::count_if(route.legs,
                               [](const Leg& leg) { return is_collective(leg.step.kind); });
}

// Whether the target's shards lie on the same devices under the source's device list.
// Throws BadInput unless both lists have the same devices.
bool order_is_immaterial(const DeviceMatrix& source, const ShardedTensor& to) {
  const int64_t devices = device_count(source);
  if (device_count(to.matrix) != devices) {
    refuse("the source has {} devices and the target {}; give both the same", devices,
           device_count(to.matrix));
  }
  if (source.devices == to.matrix.devices) return true;
  std::unordered_map<Rank, int64_t> positions;
  for (int64_t position = 0; position < devices; ++position) {
    positions[rank_at(source, position)] = position;
  }
  bool immaterial = true;
  for (int64_t position = 0; position < devices; ++position) {
    const Rank rank = rank_at(to.matrix, position);
    const auto found = positions.find(rank);
    if (found == positions.end()) {
      refuse("the target has device {} and the source does not; give both the same", rank);
    }
    const Coordinates here = coordinates_at(to.matrix, position);
    const Coordinates there = coordinates_at(to.matrix, found->second);
    for (const AxisId axis : used_axes(to.layout)) {
      immaterial = immaterial && here[axis] == there[axis];
    }
  }
  return immaterial;
}

Boundaries in_primes(Boundaries boundaries) {
  for (auto edge = boundaries.begin(); std::next(edge) != boundaries.end(); ++edge) {
    boundaries.insert(*edge * divisors(*std::next(edge) / *edge)[1]);
  }
  return boundaries;
}

// Ways to lay common axes over the devices, the coarsest first.
std::vector<Boundaries> common_axes(const ShardedTensor& from, const ShardedTensor& to) {
  Boundaries common = boundaries_of(from.matrix, used_axes(from.layout));
  if (!add_boundaries(common, boundaries_of(to.matrix, used_axes(to.layout)))) return {};
  Boundaries coarse = common;
  add_boundaries(coarse, boundaries_of(from.matrix, all_axes(from.matrix)));
  add_boundaries(common, boundaries_for_reshape(from.matrix, from.shape, from.layout, to.shape));
  add_boundaries(common, boundaries_for_reshape(to.matrix, to.shape, to.layout, from.shape));
  add_boundaries(common, coarse);
  std::vector<Boundaries> ways = {coarse, common};
  Boundaries finest = in_primes(common);
  if (count(lengths_between(finest)) <= kMostPrimeAxes) ways.push_back(std::move(finest));
  ways.erase(std::ranges::unique(ways).begin(), ways.end());
  std::erase_if(ways, [](const Boundaries& way) { return count(lengths_between(way)) > kMaxAxes; });
  return ways;
}

// The shapes to move the data in: reshaping last, first, or both.
std::vector<Shape> working_shapes(const Shape& from, const Shape& to) {
  if (from == to) return {from};
  Boundaries common = boundaries_of(from);
  add_boundaries(common, boundaries_of(to));
  std::vector<Shape> shapes = {from, to};
  const Shape refined = lengths_between(common);
  if (std::ranges::count(shapes, refined) == 0) shapes.push_back(refined);
  return shapes;
}

class RedistributionSearch {
 public:
  RedistributionSearch(const ShardedTensor& from, const ShardedTensor& to, int element_bytes,
                       const PriceOnMatrix& price)
      : from_(from), to_(to), element_bytes_(element_bytes), price_(price) {}

  // As if both ends had the source's device list. Finer axes must save a collective to be chosen.
  std::optional<Redistribution> lean_route() const {
    std::optional<Redistribution> best;
    for (const Boundaries& boundaries : common_axes(from_, to_)) {
      std::optional<Redistribution> route = lean_route_on(refined_matrix(from_.matrix, boundaries));
      if (route && (!best || collective_count(*route) < collective_count(*best))) best = route;
    }
    return best;
  }

  // To one of those routes.
  void add_hand_over(Redistribution& route) const {
    if (const auto held = on_matrix(to_.matrix, to_.shape, to_.layout, route.matrix)) {
      add_last(route, LegKind::kHandOver, StepKind::kPermute, all_axes(route.matrix), to_.shape,
               *held);
    }
  }

  Redistribution fetch() const {
    const Layout summed = with_pending(from_.layout, {});
    const AxisSet axes = split_axes(summed);
    Redistribution route = {.matrix = from_.matrix, .peak_elements = least_peak()};
    add_steps(route, from_.shape, from_.layout, summed);
    add_last(route, LegKind::kFetch, axes.empty() ? StepKind::kSlice : StepKind::kAllToAll, axes,
             from_.shape, summed);
    return route;
  }

 private:
  int64_t least_peak() const { return std::max(shard_elements(from_), shard_elements(to_)); }

  std::optional<Redistribution> lean_route_on(const DeviceMatrix& matrix) const {
    const std::optional<Layout> first = on_matrix(from_.matrix, from_.shape, from_.layout, matrix);
    const std::optional<Layout> last = on_matrix(to_.matrix, to_.shape, to_.layout, matrix);
    if (!first || !last) return std::nullopt;
    std::optional<Redistribution> best;
    for (const Shape& shape : working_shapes(from_.shape, to_.shape)) {
      const std::optional<Layout> start = in_shape(from_.shape, *first, shape);
      const std::optional<Layout> end = in_shape(to_.shape, *last, shape);
      if (!start || !end) continue;
      Redistribution route = {.matrix = matrix};
      add_reshape(route, from_.shape, *first, shape, *start);
      add_steps(route, shape, *start, *end);
      add_reshape(route, shape, *end, to_.shape, *last);
      if (route.peak_elements == least_peak() && (!best || route.cost < best->cost)) best = route;
    }
    return best;
  }

  void add_reshape(Redistribution& route, const Shape& shape, const Layout& layout,
                   const Shape& new_shape, const Layout& new_layout) const {
    if (shape == new_shape) return;
    const int64_t bytes = largest_shard_elements(shape, layout) * element_bytes_;
    route.legs.push_back(
        {LegKind::kReshape, {.from = layout, .to = new_layout, .bytes = bytes}, shape, new_shape});
  }

  void add_steps(Redistribution& route, const Shape& shape, const Layout& start,
                 const Layout& end) const {
    const Route steps = plan_reshard(shape, element_bytes_, start, end, price_(route.matrix));
    for (const Step& step : steps.steps) route.legs.push_back({LegKind::kStep, step, shape, shape});
    route.cost += steps.cost;
    route.peak_elements = std::max(route.peak_elements, steps.peak_elements);
  }

  void add_last(Redistribution& route, LegKind kind, StepKind step_kind, AxisSet axes,
                const Shape& shape, const Layout& layout) const {
    const int64_t bytes = least_peak() * element_bytes_;
    route.legs.push_back({kind, {step_kind, axes, layout, to_.layout, bytes}, shape, to_.shape});
    if (is_collective(step_kind)) route.cost += price_(route.matrix)(step_kind, axes, bytes);
  }

  const ShardedTensor& from_;
  const ShardedTensor& to_;
  int element_bytes_;
  const PriceOnMatrix& price_;
};

}  // namespace

Redistribution plan_redistribution(const ShardedTensor& from, const ShardedTensor& to,
                                   int element_bytes, const PriceOnMatrix& price) {
  if (product(from.shape) != product(to.shape)) {
    refuse("the shape {} has {} elements, but {} has {}; a reshape keeps their number",
           shape_text(from.shape), product(from.shape), shape_text(to.shape), product(to.shape));
  }
  const bool same_order = order_is_immaterial(from.matrix, to);
  const RedistributionSearch search(from, to, element_bytes, price);
  std::optional<Redistribution> route = search.lean_route();
  if (route && same_order) return std::move(*route);
  // One fetch moves less than a route and then a hand-over would.
  if (!route || std::ranges::count(route->legs, LegKind::kStep, &Leg::kind) > 0) {
    return search.fetch();
  }
  search.add_hand_over(*route);
  return std::move(*route);
}

}  // namespace shardplan
