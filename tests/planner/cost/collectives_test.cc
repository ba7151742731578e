#include "planner/cost/collectives.h"

#include <map>

#include <fmt/format.h>

#include "device_matrix/groups.h"
#include "device_matrix/tensor_map.h"
#include "tests/planner/cost/round_figures.h"
#include "tests/support/property.h"

namespace shardplan {
namespace {

using enum StepKind;

struct Placement {
  DeviceMatrix matrix;
  AxisSet axes;
  Cluster cluster;
};

Placement draw_placement(const std::vector<int64_t>& axis_sizes) {
  Shape sizes(draw(1, 4));
  for (int64_t& size : sizes) size = draw_from(axis_sizes);
  const DeviceMatrix matrix = unnamed_device_matrix(sizes);
  const AxisSet axes = AxisSet::from_bits(draw(0, (1 << count(sizes)) - 1));
  const int64_t per_node = draw_from(divisors(product(sizes)));
  RC_LOG() << fmt::format("{} of {}, {} to a node", to_text(matrix, axes), to_text(matrix),
                          per_node);
  return {matrix, axes, round_cluster(product(sizes) / per_node, per_node)};
}

// The fewest members that any group has on a node, and the most nodes that any touches.
Spread counted_spread(const Placement& placement) {
  Spread worst = {.per_node = kMaxDevices};
  for (const Group& group : all_groups(placement.matrix, {&placement.axes, 1})) {
    std::map<int64_t, int64_t> members;
    for (const Rank rank : group.ranks) ++members[rank / placement.cluster.devices_per_node];
    for (const auto& [node, here] : members) worst.per_node = std::min(worst.per_node, here);
    worst.nodes = std::max<int64_t>(worst.nodes, count(members));
  }
  return worst;
}

double seconds_for_800_bytes(StepKind kind, Spread spread) {
  return transfer_seconds(round_cluster(), spread, kind, 800);
}

TEST_CASE("The spread is exact where groups and nodes line up") {
  check_property(300, [] {
    const Placement placement = draw_placement({1, 2, 4});
    RC_ASSERT(spread_of(placement.matrix, placement.axes, placement.cluster) ==
              counted_spread(placement));
  });
}

TEST_CASE("The spread is never better than the worst group's") {
  check_property(1000, [] {
    const Placement placement = draw_placement({1, 2, 3, 4, 5, 6});
    const Spread spread = spread_of(placement.matrix, placement.axes, placement.cluster);
    const Spread counted = counted_spread(placement);
    RC_ASSERT(spread.per_node * spread.nodes == group_size(placement.matrix, placement.axes));
    RC_ASSERT(spread.per_node <= counted.per_node);
    RC_ASSERT((spread.nodes == 1) == (counted.nodes == 1));
  });
}

TEST_CASE("Inside a node, a ring of four sends three quarters of the bytes, twice to all-reduce") {
  CHECK(seconds_for_800_bytes(kAllGather, {4, 1}) == Approx(6));
  CHECK(seconds_for_800_bytes(kReduceScatter, {4, 1}) == Approx(6));
  CHECK(seconds_for_800_bytes(kAllToAll, {4, 1}) == Approx(6));
  CHECK(seconds_for_800_bytes(kAllReduce, {4, 1}) == Approx(12));
  CHECK(seconds_for_800_bytes(kPermute, {4, 1}) == Approx(8));
}

TEST_CASE("Between nodes, rings share a node's network cards and exchanges cannot") {
  CHECK(seconds_for_800_bytes(kAllGather, {1, 8}) == Approx(70));
  CHECK(seconds_for_800_bytes(kAllGather, {4, 2}) == Approx(70.0 / 4));
  CHECK(seconds_for_800_bytes(kAllReduce, {4, 2}) == Approx(80.0 / 4));
  CHECK(seconds_for_800_bytes(kAllToAll, {4, 2}) == Approx(40));
  CHECK(seconds_for_800_bytes(kPermute, {4, 2}) == Approx(80));
}

TEST_CASE("With enough network cards, the links inside the node are the limit") {
  CHECK(seconds_for_800_bytes(kAllGather, {16, 2}) == Approx(8.0 * 31 / 32));
}

TEST_CASE("Latency is a launch and the hops of a ring, or of a tree") {
  Cluster cluster = round_cluster();
  cluster.device.launch_seconds = 0.5;
  CHECK(latency_seconds(cluster, {4, 1}, kAllGather) == 3.5);
  CHECK(latency_seconds(cluster, {4, 8}, kAllGather) == 724.5);
  CHECK(latency_seconds(cluster, {4, 8}, kAllReduce) == 606.5);
  CHECK(latency_seconds(cluster, {4, 8}, kAllToAll) == 100.5);
}

TEST_CASE("A local step costs no traffic") {
  const StepKind kind = GENERATE(kSlice, kMask);
  CHECK(latency_seconds(round_cluster(), {4, 2}, kind) == 0);
  CHECK(seconds_for_800_bytes(kind, {4, 2}) == 0);
}

}  // namespace
}  // namespace shardplan
