#include "device_matrix/reshard.h"

#include <cmath>
#include <deque>

#include <fmt/format.h>

#include "base/text.h"
#include "device_matrix/reshard_moves.h"
#include "device_matrix/shards.h"
#include "tests/device_matrix/ownership.h"
#include "tests/device_matrix/replay.h"
#include "tests/support/property.h"

namespace shardplan {
namespace {

using enum StepKind;
using Kinds = std::vector<StepKind>;

constexpr int kElementBytes = 2;

struct Trip {
  DeviceMatrix matrix;
  Shape shape;
  Layout from;
  Layout to;

  Route plan() const {
    return plan_reshard(shape, kElementBytes, from, to, price_by_volume(matrix));
  }
  int64_t replayed(std::span<const Step> steps) const {
    return replay(matrix, shape, from, to, steps);
  }
};

Trip trip_on(std::string_view mesh, Shape shape, std::string_view from, std::string_view to) {
  const DeviceMatrix matrix = parse_device_matrix(mesh);
  return {matrix, std::move(shape), parse_layout(from, matrix), parse_layout(to, matrix)};
}

Trip draw_trip() {
  Trip trip = {.matrix = draw_matrix(), .shape = draw_shape()};
  trip.from = draw_layout(trip.matrix, trip.shape);
  trip.to = draw_layout(trip.matrix, trip.shape);
  RC_LOG() << fmt::format("{} on {}: {} to {}", shape_text(trip.shape), to_text(trip.matrix),
                          to_text(trip.from, trip.matrix), to_text(trip.to, trip.matrix));
  return trip;
}

Kinds checked_kinds(const Trip& trip, int64_t peak) {
  const Route route = trip.plan();
  CHECK(trip.replayed(route.steps) == peak);
  CHECK(route.peak_elements == peak);
  Kinds kinds;
  for (const Step& step : route.steps) kinds.push_back(step.kind);
  return kinds;
}

// Relaxes every move until nothing improves, among layouts whose shards are within `peak`.
double least_cost_within(const Trip& trip, int64_t peak) {
  const CollectivePrice price = price_by_volume(trip.matrix);
  std::unordered_map<Layout, double, LayoutHash> costs = {{trip.from, 0}};
  for (std::deque<Layout> due = {trip.from}; !due.empty(); due.pop_front()) {
    const Layout& here = due.front();
    if (here == trip.to) continue;
    for (const Move& move : moves_toward(here, trip.to, trip.shape)) {
      const int64_t elements = std::max(largest_shard_elements(trip.shape, here),
                                        largest_shard_elements(trip.shape, move.to));
      const double cost =
          costs.at(here) +
          (is_collective(move.kind) ? price(move.kind, move.axes, elements * kElementBytes) : 0);
      if (elements > peak || (costs.contains(move.to) && costs.at(move.to) <= cost)) continue;
      costs[move.to] = cost;
      due.push_back(move.to);
    }
  }
  return costs.contains(trip.to) ? costs.at(trip.to) : INFINITY;
}

TEST_CASE("Axes move between dimensions without gathering the tensor") {
  CHECK(checked_kinds(trip_on("x=4,y=2", {16, 16, 16}, "y,_,x", "_,x.y,_"), 512) ==
        Kinds{kAllToAll, kAllToAll});
  CHECK(checked_kinds(trip_on("x=4,y=4", {64, 64}, "x,y", "y,x"), 256) == Kinds{kPermute});
}

TEST_CASE("Dropping the major axis of a dimension takes more than dropping the minor") {
  CHECK(checked_kinds(trip_on("x=2,y=2", {8}, "x.y", "x"), 4) == Kinds{kAllGather});
  CHECK(checked_kinds(trip_on("x=2,y=2", {8}, "x.y", "y"), 4) == Kinds{kPermute, kAllGather});
}

TEST_CASE("Nested uneven shards are gathered in one step") {
  CHECK(checked_kinds(trip_on("dp=2,tp=2", {5}, "tp.dp", "_"), 5) == Kinds{kAllGather});
}

TEST_CASE("A pending sum is reduced, scattered, kept or made, as the target asks") {
  CHECK(checked_kinds(trip_on("x=3", {6}, "_/sum=x", "_"), 6) == Kinds{kAllReduce});
  CHECK(checked_kinds(trip_on("x=3", {6}, "_/sum=x", "x"), 6) == Kinds{kReduceScatter});
  CHECK(checked_kinds(trip_on("x=3,y=2", {6}, "_/sum=x", "y/sum=x"), 6) == Kinds{kSlice});
  CHECK(checked_kinds(trip_on("x=3", {6}, "_", "_/sum=x"), 6) == Kinds{kMask});
}

TEST_CASE("Gathering only the major axis does not pass the replay") {
  const Trip trip = trip_on("x=2,y=2", {8}, "x.y", "y");
  const std::vector<Step> steps = {{kAllGather, {0}, trip.from, trip.to}};
  CHECK_THROWS_WITH(trip.replayed(steps), mentions("what its kind cannot"));
}

TEST_CASE("Any route delivers the tensor, at the peak and the cost that it reports") {
  check_property(400, [] {
    const Trip trip = draw_trip();
    const Route route = trip.plan();
    RC_ASSERT(trip.replayed(route.steps) == route.peak_elements);
    double cost = 0;
    for (const Step& step : route.steps) {
      const Coordinates first(trip.matrix.axes.size());
      RC_ASSERT(step.bytes == int64_t{kElementBytes} *
                                  std::max(count(owned_elements(trip.shape, step.from, first)),
                                           count(owned_elements(trip.shape, step.to, first))));
      if (!is_collective(step.kind)) continue;
      cost += price_by_volume(trip.matrix)(step.kind, step.axes, step.bytes);
    }
    RC_ASSERT(cost == route.cost);
  });
}

TEST_CASE("No route has a lower peak, and none with the same peak is cheaper") {
  check_property(500, [] {
    const Trip trip = draw_trip();
    RC_PRE(trip.from != trip.to);
    const Route route = trip.plan();
    RC_ASSERT(std::isinf(least_cost_within(trip, route.peak_elements - 1)));
    RC_ASSERT(route.cost == least_cost_within(trip, route.peak_elements));
  });
}

TEST_CASE("A route does not pay to keep shards small if they must grow later anyway") {
  const Trip trip = trip_on("x=4,y=2,z=3", {2, 7}, "_,x.y.z", "y,z");
  const Route route = trip.plan();
  CHECK(route.cost == least_cost_within(trip, route.peak_elements));
  CHECK(std::ranges::count_if(route.steps, is_collective, &Step::kind) == 2);
}

TEST_CASE("Moves that are no detour reach the target in any order, as the greedy search needs") {
  check_property(200, [] {
    const Trip trip = draw_trip();
    std::vector<Step> steps;
    for (Layout here = trip.from; here != trip.to; here = steps.back().to) {
      std::vector<Move> moves = moves_toward(here, trip.to, trip.shape);
      std::erase_if(moves, std::mem_fn(&Move::detour));
      RC_ASSERT(!moves.empty());
      RC_ASSERT(count(steps) <= 3 * count(trip.matrix.axes));
      const Move move = draw_from(moves);
      steps.push_back({move.kind, move.axes, here, move.to});
    }
    trip.replayed(steps);
  });
}

TEST_CASE("A reshard over too many axes to search is still right") {
  const Trip trip = trip_on("a=2,b=2,c=2,d=2,e=2,f=2,g=2,h=2", {8, 8, 8, 8}, "a.b,c.d,e.f,g.h",
                            "2.h.c,2.a.e,2.g.b,2.d.f");
  const Route route = trip.plan();
  CHECK(trip.replayed(route.steps) == route.peak_elements);
}

TEST_CASE("A resharder plans each trip once, and tells shapes and widths apart") {
  const Trip trip = trip_on("x=2", {8}, "x", "_");
  Resharder resharder(price_by_volume(trip.matrix));
  const Route& first = resharder.route({8}, 2, trip.from, trip.to);
  CHECK(first.steps == trip.plan().steps);
  CHECK(resharder.route({8}, 4, trip.from, trip.to).steps.at(0).bytes == 32);
  CHECK(resharder.route({6}, 2, trip.from, trip.to).steps.at(0).bytes == 12);
  CHECK(resharder.route({8}, 2, trip.to, trip.to).steps.empty());
  CHECK(&resharder.route({8}, 2, trip.from, trip.to) == &first);
}

}  // namespace
}  // namespace shardplan
