#include "device_matrix/redistribution.h"

#include <map>
#include <numeric>

#include <fmt/format.h>

#include "base/text.h"
#include "device_matrix/refinement.h"
#include "device_matrix/shards.h"
#include "tests/device_matrix/ownership.h"
#include "tests/device_matrix/replay.h"
#include "tests/support/property.h"

namespace shardplan {
namespace {

// A device's elements, and which term of a pending sum they are.
using Holding = std::pair<Indices, int64_t>;
using Holdings = std::map<Rank, Holding>;

Holdings holdings_of(const ShardedTensor& tensor) {
  Holdings holdings;
  for (const Coordinates& device : every_device(tensor.matrix)) {
    int64_t term = 0;
    for (const AxisId axis : tensor.layout.pending) {
      term = (term * tensor.matrix.axes[axis].size) + device[axis];
    }
    const Rank rank = rank_at(tensor.matrix, count(holdings));
    holdings[rank] = {owned_elements(tensor.shape, tensor.layout, device), term};
  }
  return holdings;
}

bool every_group_holds_all_once(const ShardedTensor& tensor, AxisSet axes) {
  Indices all(product(tensor.shape));
  std::iota(all.begin(), all.end(), 0);
  const Holdings holdings = holdings_of(tensor);
  return std::ranges::all_of(positions_by_group(tensor.matrix, axes), [&](const Indices& group) {
    Indices held;
    for (const int64_t position : group) {
      const Indices& own = holdings.at(rank_at(tensor.matrix, position)).first;
      held.insert(held.end(), own.begin(), own.end());
    }
    std::ranges::sort(held);
    return held == all;
  });
}

// Whether a leg's kind can take the devices from `before` to `after`. A step is replayed.
bool leg_can_do(const Leg& leg, ShardedTensor before, const ShardedTensor& after) {
  switch (leg.kind) {
    case LegKind::kStep:
      replay(before.matrix, before.shape, before.layout, after.layout, {&leg.step, 1});
      return before.shape == after.shape;
    case LegKind::kHandOver:
      before.matrix.devices = after.matrix.devices;
      [[fallthrough]];
    case LegKind::kReshape:
      return holdings_of(before) == holdings_of(after);
    case LegKind::kFetch:
      return before.layout.pending.empty() && every_group_holds_all_once(before, leg.step.axes);
  }
  return false;
}

// Follows the elements from leg to leg. Nothing if they do not arrive, and otherwise the peak.
std::optional<int64_t> followed_peak(const ShardedTensor& from, const ShardedTensor& to,
                                     const Redistribution& route) {
  Holdings held = holdings_of(from);
  const auto largest = [&] {
    int64_t most = 0;
    for (const auto& [rank, holding] : held) most = std::max<int64_t>(most, count(holding.first));
    return most;
  };
  int64_t peak = largest();
  for (const Leg& leg : route.legs) {
    const ShardedTensor before = {route.matrix, leg.from_shape, leg.step.from};
    const ShardedTensor after = {leg.ends_on_target() ? to.matrix : route.matrix, leg.to_shape,
                                 leg.step.to};
    if (holdings_of(before) != held || !leg_can_do(leg, before, after)) return std::nullopt;
    held = holdings_of(after);
    peak = std::max(peak, largest());
  }
  return held == holdings_of(to) ? std::optional(peak) : std::nullopt;
}

// Some lengths with this product.
Shape draw_factors(int64_t whole, int most) {
  Shape lengths(draw(1, most));
  for (int64_t& length : lengths) {
    length = &length == &lengths.back() ? whole : draw_from(divisors(whole));
    whole /= length;
  }
  return shuffled(lengths);
}

ShardedTensor draw_sharded(int64_t devices, const Shape& shape) {
  ShardedTensor tensor = {.shape = shape};
  for (const int64_t size : draw_factors(devices, 3)) {
    tensor.matrix.axes.push_back({{static_cast<char>('x' + count(tensor.matrix.axes))}, size});
  }
  if (draw(0, 7) == 0) {
    std::vector<Rank> ranks(devices);
    std::iota(ranks.begin(), ranks.end(), 0);
    tensor.matrix.devices = shuffled(ranks);
  }
  tensor.layout = draw_layout(tensor.matrix, shape);
  RC_LOG() << fmt::format("{} as {} on {}\n", shape_text(shape),
                          to_text(tensor.layout, tensor.matrix), to_text(tensor.matrix));
  return tensor;
}

ShardedTensor sharded(std::string_view mesh, Shape shape, std::string_view layout,
                      std::vector<Rank> devices = {}) {
  DeviceMatrix matrix = parse_device_matrix(mesh);
  matrix.devices = std::move(devices);
  return {matrix, std::move(shape), parse_layout(layout, matrix)};
}

// "reshape, all-to-all x_1"
std::string legs_text(const ShardedTensor& from, const ShardedTensor& to) {
  const std::vector<std::string> steps = {
      "slice", "mask", "all-gather", "reduce-scatter", "all-reduce", "all-to-all", "permute"};
  const std::vector<std::string> others = {"", "reshape", "hand-over", "fetch"};
  const Redistribution route = plan_redistribution(from, to, 4, price_by_volume);
  CHECK(followed_peak(from, to, route) == route.peak_elements);
  std::string text;
  for (const Leg& leg : route.legs) {
    if (!text.empty()) text += ", ";
    text += leg.kind == LegKind::kStep ? steps[static_cast<size_t>(leg.step.kind)]
                                       : others[static_cast<size_t>(leg.kind)];
    if (!leg.step.axes.empty()) text += " " + to_text(route.matrix, leg.step.axes);
  }
  return text;
}

TEST_CASE("any redistribution delivers every element, and no shard outgrows both ends") {
  check_property(1500, [] {
    const auto devices = draw_from<int64_t>({4, 8, 6, 12, 3, 1, 16});
    const auto elements = draw_from<int64_t>({48, 64, 96, 144, 36, 30, 7});
    const ShardedTensor from = draw_sharded(devices, draw_factors(elements, 3));
    const ShardedTensor to =
        draw_sharded(devices, draw(0, 2) == 0 ? from.shape : draw_factors(elements, 3));
    const Redistribution route = plan_redistribution(from, to, 4, price_by_volume);
    const int64_t ends = std::max(largest_shard_elements(from.shape, from.layout),
                                  largest_shard_elements(to.shape, to.layout));
    RC_ASSERT(route.peak_elements == ends);
    RC_ASSERT(followed_peak(from, to, route).value_or(-1) == ends);
  });
}

TEST_CASE("two matrices meet on common axes") {
  CHECK(legs_text(sharded("x=12", {24, 5}, "x,_"), sharded("a=4,b=3", {24, 5}, "a,_")) ==
        "all-gather x_1");
  CHECK(legs_text(sharded("x=2,y=3", {12}, "x.y"), sharded("a=6", {12}, "a")).empty());
  // These matrices have no common refinement, but the target uses no axis.
  CHECK(legs_text(sharded("x=2,y=3", {12}, "y"), sharded("a=3,b=2", {12}, "_")) == "all-gather y");
}

TEST_CASE("a reshape moves only what it must") {
  CHECK(legs_text(sharded("x=3", {4, 6}, "_,x"), sharded("x=3", {24}, "4.x")) == "reshape");
  CHECK(legs_text(sharded("x=2", {6, 4}, "x,_"), sharded("x=2", {4, 6}, "x,_")) == "reshape");
  CHECK(legs_text(sharded("x=2", {5, 3, 4}, "x,_,_"), sharded("x=2", {5, 12}, "x,_")) == "reshape");
  CHECK(legs_text(sharded("x=4", {8, 16}, "_,x"), sharded("x=4", {128}, "x")) ==
        "all-to-all x, reshape");
  CHECK(legs_text(sharded("x=6", {60}, "x"), sharded("x=6", {2, 30}, "_,_")) ==
        "all-gather x, reshape");
  CHECK(legs_text(sharded("x=6", {60}, "x"), sharded("a=2,b=3", {2, 30}, "a,_")) ==
        "all-gather x_1, reshape");
}

TEST_CASE("without common axes or a common shape, devices fetch their shards") {
  CHECK(legs_text(sharded("x=2,y=3", {12}, "x"), sharded("a=3,b=2", {12}, "a")) == "fetch x");
  CHECK(legs_text(sharded("x=2", {6, 4}, "_,x"), sharded("x=2", {4, 6}, "_,x")) == "fetch x");
  CHECK(legs_text(sharded("x=4", {5}, "x"), sharded("a=2,b=2", {5}, "a.b")) == "fetch x");
}

TEST_CASE("another order of the devices costs one collective, or none if it changes no shard") {
  const ShardedTensor from = sharded("x=2,y=2", {8, 8}, "x,_");
  CHECK(legs_text(from, sharded("x=2,y=2", {8, 8}, "x,_", {1, 0, 3, 2})).empty());
  CHECK(legs_text(from, sharded("x=2,y=2", {8, 8}, "x,_", {3, 1, 2, 0})) == "hand-over x.y");
  CHECK(legs_text(from, sharded("x=2,y=2", {8, 8}, "_,y", {3, 1, 2, 0})) == "fetch x");
}

TEST_CASE("both ends need the same devices and as many elements") {
  const ShardedTensor from = sharded("x=2", {8}, "x");
  CHECK_THROWS_WITH(legs_text(from, sharded("x=4", {8}, "x")), mentions("the target 4"));
  CHECK_THROWS_WITH(legs_text(from, sharded("x=2", {8}, "x", {0, 7})), mentions("device 7"));
  CHECK_THROWS_WITH(legs_text(from, sharded("x=2", {3, 3}, "x,_")), mentions("[3, 3] has 9"));
}

TEST_CASE("the parts of an axis never take another axis's name") {
  const DeviceMatrix matrix = parse_device_matrix("x=4,x_0=3");
  CHECK(to_text(refined_matrix(matrix, {1, 3, 6, 12})) == "x_1=2,x_2=2,x_0=3");
}

}  // namespace
}  // namespace shardplan
