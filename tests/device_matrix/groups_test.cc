#include "device_matrix/groups.h"

#include <map>
#include <numeric>
#include <set>

#include "device_matrix/tensor_map.h"
#include "tests/device_matrix/ownership.h"
#include "tests/support/property.h"

namespace shardplan {
namespace {

DeviceMatrix draw_matrix_of_any_ranks() {
  DeviceMatrix matrix = draw_matrix();
  Ranks ranks(device_count(matrix));
  std::iota(ranks.begin(), ranks.end(), draw(0, 9));
  matrix.devices = shuffled(ranks);
  return matrix;
}

std::set<Ranks> groups_by_coordinates(const DeviceMatrix& matrix, AxisSet axes) {
  std::set<Ranks> groups;
  for (const Indices& positions : positions_by_group(matrix, axes)) {
    Ranks ranks;
    for (const int64_t position : positions) ranks.push_back(matrix.devices[position]);
    groups.insert(ranks);
  }
  return groups;
}

TEST_CASE("A group along axes is the devices that agree on all the others") {
  check_property(100, [] {
    const DeviceMatrix matrix = draw_matrix_of_any_ranks();
    const AxisSet axes = draw_axes(matrix);
    for (const Ranks& group : groups_by_coordinates(matrix, axes)) {
      for (const Rank rank : group) RC_ASSERT(group_along(matrix, rank, axes) == group);
    }
  });
}

TEST_CASE("A group by tensor map is the devices that hold the same elements") {
  check_property(100, [] {
    const DeviceMatrix matrix = draw_matrix_of_any_ranks();
    TensorMap map(matrix.axes.size() + 1);
    std::iota(map.begin(), map.end(), -1);
    map = shuffled(map);
    map.resize(draw(1, std::min(3, count(map))));
    const Layout layout = layout_from_tensor_map(map, matrix);
    Shape shape;
    for (const int64_t entry : map)
      shape.push_back(entry < 0 ? 2 : matrix.axes.rbegin()[entry].size);

    std::map<Indices, Ranks> holders;
    auto rank = matrix.devices.begin();
    for (const Coordinates& device : every_device(matrix)) {
      holders[owned_elements(shape, layout, device)].push_back(*rank++);
    }
    for (const auto& [elements, group] : holders) {
      RC_ASSERT(replica_group(matrix, draw_from(group), layout) == group);
    }
  });
}

TEST_CASE("Devices that hold parts of a pending sum are not replicas") {
  const DeviceMatrix matrix = parse_device_matrix("dp=2,tp=2");
  CHECK(replica_group(matrix, 2, parse_layout("dp", matrix)) == Ranks{2, 3});
  CHECK(replica_group(matrix, 2, parse_layout("dp/sum=tp", matrix)) == Ranks{2});
}

TEST_CASE("Seven devices make one group of seven") {
  const DeviceMatrix matrix = parse_device_matrix("dp=7");
  CHECK(replica_group(matrix, 3, whole_layout(2)) == Ranks{0, 1, 2, 3, 4, 5, 6});
}

TEST_CASE("A rank outside the matrix is refused") {
  CHECK_THROWS_WITH(group_along(unnamed_device_matrix({2, 3}), 6, {0}), mentions("0 to 5"));
  CHECK_THROWS_WITH(group_along(unnamed_device_matrix({2}, {9, 4}), 0, {0}), mentions("rank: 0"));
  CHECK_THROWS_WITH(optimizer_groups({4, 5}, 6, 2), mentions("rank: 6"));
}

TEST_CASE("Optimizer groups are the rows and columns of a table of the replicas") {
  check_property(100, [] {
    const Ranks replicas = draw_matrix_of_any_ranks().devices;
    const int64_t size = draw_from(divisors(count(replicas)));
    const DeviceMatrix table = unnamed_device_matrix({count(replicas) / size, size}, replicas);
    for (const Ranks& row : groups_by_coordinates(table, {1})) {
      RC_ASSERT(optimizer_groups(replicas, draw_from(row), size).shard == row);
    }
    for (const Ranks& column : groups_by_coordinates(table, {0})) {
      RC_ASSERT(optimizer_groups(replicas, draw_from(column), size).mirror == column);
    }
  });
}

TEST_CASE("An optimizer shard size divides the replicas, or takes them all") {
  const Ranks replicas = {1, 3, 5, 7, 9, 11};
  CHECK(optimizer_groups(replicas, 5, -1).shard == replicas);
  CHECK(optimizer_groups(replicas, 5, 8).mirror == Ranks{5});
  CHECK_THROWS_WITH(optimizer_groups(replicas, 5, 4), mentions("1, 2, 3, 6"));
  CHECK_THROWS_WITH(optimizer_groups(replicas, 5, 0), mentions("0 does not divide"));
}

TEST_CASE("Every device gets one list of all groups, however they were asked for") {
  check_property(100, [] {
    const DeviceMatrix matrix = draw_matrix_of_any_ranks();
    const std::vector<AxisSet> sets = {draw_axes(matrix), draw_axes(matrix), draw_axes(matrix)};
    std::set<Ranks> expected;
    for (const AxisSet axes : sets) expected.merge(groups_by_coordinates(matrix, axes));

    const std::vector<Group> groups = all_groups(matrix, sets);
    std::set<std::string> names;
    for (const Group& group : groups) {
      RC_ASSERT(expected.erase(group.ranks) == 1U);
      RC_ASSERT(names.insert(group.name).second);
    }
    RC_ASSERT(expected.empty());
    RC_ASSERT(all_groups(matrix, shuffled(sets)) == groups);
  });
}

}  // namespace
}  // namespace shardplan
